<?php

declare(strict_types=1);

namespace Ackline\Testing;

use Ackline\Client;
use Ackline\Internal\Field;
use Ackline\Internal\NewSignal;
use Ackline\Internal\OutboxRow;
use Ackline\NewJob;
use Ackline\OutboxProducer;
use Ackline\OutboxTicket;
use Ackline\Outcome;
use Ackline\Ticket;
use Ackline\Worker;
use LogicException;
use PDO;

/**
 * Records jobs in memory, and runs them on request. It needs no Redis, and skips delays, backoffs and sleeps.
 * A workflow is run by the worker's own code, so it needs the ackline binary, in ACKLINE_BINARY or on the PATH.
 */
final class FakeClient implements OutboxProducer
{
    private readonly FakeQueues $queues;
    private readonly FakeWorker $worker;

    /**
     * @param Worker $worker The handlers. They are needed only to drain or wait.
     * @param int $maxOutput The worker's setting of that name, in bytes.
     * @param int|null $crashAt Has the worker crash once in each workflow, at that one of the points before and after
     *     a run opens its journal or writes to it. They count from 1.
     */
    public function __construct(Worker $worker = new Worker(), int $maxOutput = 1024 * 1024, ?int $crashAt = null)
    {
        $crashAt = $crashAt === null ? null : Field::count('crashAt', $crashAt);
        $this->queues = new FakeQueues();
        $this->worker = new FakeWorker($worker, $this->queues, $maxOutput, $crashAt);
    }

    /** @return list<FakeJob> Every job that was not superseded, including follow-ups, children and ended ones. */
    public function jobs(?string $type = null): array
    {
        $isWanted = static fn (FakeJob $job): bool => $type === null || $job->type === $type;
        return array_values(array_filter($this->queues->jobs, $isWanted));
    }

    /** Runs the jobs by priority, with retries, follow-ups and children, until each ends, is held or needs a signal. */
    public function drain(): void
    {
        while (($job = $this->nextJob()) !== null) {
            $this->worker->advance($job);
        }
    }

    public function enqueue(string $queue, NewJob $job): string
    {
        return $this->submit($queue, $job)->id;
    }

    public function submit(string $queue, NewJob $job): Ticket
    {
        return $this->queues->add(Field::queue($queue), $job->fields);
    }

    /** It records the job at once and writes no row, so a rollback does not remove the job. */
    public function enqueueIn(PDO $pdo, string $queue, NewJob $job): OutboxTicket
    {
        $row = new OutboxRow($queue, $job);
        $this->queues->add($queue, $row->fields);
        return $row->ticket;
    }

    public function enqueueMany(string $queue, iterable $jobs): array
    {
        return array_map(fn (NewJob $job): string => $this->enqueue($queue, $job), Client::toList($jobs));
    }

    public function enqueueAndWait(string $queue, NewJob $job, float $timeout): Outcome
    {
        return $this->wait($queue, $this->submit($queue, $job), $timeout);
    }

    /** @throws JobBlocked */
    public function wait(string $queue, string|Ticket|OutboxTicket $id, float $timeout): Outcome
    {
        $job = $id instanceof OutboxTicket
            ? $this->queues->answerToRow($queue, $id)
            : $this->queues->answerTo($queue, $id);
        $earlier = $this->queues->predecessor($job);
        if ($earlier !== null) {
            $this->worker->advance($earlier);
        }
        if (isset($job->fields['after_batch'])) {
            $this->drain();
        }
        $this->worker->advance($job);
        return $job->outcome ?? throw new JobBlocked("the job $job->id cannot end: {$this->worker->obstacle($job)}");
    }

    public function signal(
        string $queue,
        string $jobId,
        string $name,
        mixed $payload = null,
        ?string $id = null,
        ?float $delay = null,
    ): void {
        $this->worker->signal(Field::queue($queue), NewSignal::fields($jobId, $name, $payload, $id, $delay));
    }

    /** Does what `ackline job cancel` does. A workflow's children are cancelled too, and its clean-up runs at once. */
    public function cancel(string $queue, string $id): void
    {
        $this->worker->cancel(
            $this->queues->unfinished($queue, $id)
                ?? throw new LogicException("the queue $queue has no unfinished job with the id $id"),
        );
    }

    /**
     * Runs the handlers against a journal that `ackline job export` has written. No step and no child runs.
     *
     * @throws LogicException unless the handler takes the journal's path.
     */
    public function replay(string $path): void
    {
        $this->worker->replay($path);
    }

    private function nextJob(): ?FakeJob
    {
        $best = null;
        foreach ($this->queues->jobs as $job) {
            $isMoreUrgent = $best === null || $job->priority > $best->priority;
            if ($isMoreUrgent && $this->isReady($job) && $this->isFirstOfKey($job)) {
                $best = $job;
            }
        }
        return $best;
    }

    /** A child is run by its workflow. */
    private function isReady(FakeJob $job): bool
    {
        return $job->outcome === null
            && $job->root() === $job
            && !$this->queues->awaitsBatch($job)
            && $this->worker->obstacle($job) === null;
    }

    /** The fake does not know which queues are ordered, so no job passes an earlier one with its key. */
    private function isFirstOfKey(FakeJob $job): bool
    {
        $key = $job->fields['key'] ?? null;
        foreach ($key === null ? [] : $this->queues->jobs as $each) {
            if ($each->queue === $job->queue && ($each->fields['key'] ?? null) === $key && $this->isReady($each)) {
                return $each === $job;
            }
        }
        return true;
    }
}
