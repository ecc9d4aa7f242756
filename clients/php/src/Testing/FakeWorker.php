<?php

declare(strict_types=1);

namespace Ackline\Testing;

use Ackline\Internal\Json;
use Ackline\Worker;
use LogicException;

/**
 * Runs a FakeClient's jobs. It retries and ends plain jobs itself, and hands each workflow to `ackline kit`.
 *
 * @internal
 *
 * @phpstan-import-type Ending from FakeRun
 */
final class FakeWorker
{
    private const MAX_SNOOZES = 100;

    /** @var array<string, KitWorkflow> Those that have begun and not ended, by entry id. */
    private array $workflows = [];
    /** @var array<string, list<array<string, string>>> The signals for jobs that are no workflows yet. */
    private array $earlySignals = [];
    /** @var array<string, true> The entry ids of the jobs that are being run, since a handler can use the client. */
    private array $running = [];

    public function __construct(
        private readonly Worker $worker,
        private readonly FakeQueues $queues,
        private readonly int $maxOutput,
        private readonly ?int $crashAt,
    ) {
    }

    /** @param array<string, string> $fields */
    public function signal(string $queue, array $fields): void
    {
        $job = $this->queues->unfinished($queue, $fields['ackline.job']);
        $workflow = $job === null ? null : $this->workflowOf($job);
        if ($workflow === null) {
            $this->earlySignals["$queue {$fields['ackline.job']}"][] = $fields;
        } else {
            $workflow->signal($fields);
        }
    }

    /** Cancels a job at once, or else when its run is over. */
    public function cancel(FakeJob $job): void
    {
        if ($job->root() !== $job) {
            throw new LogicException("the job $job->id is a child, which a test can cancel only with its workflow");
        }
        $job->cancelReason = 'cancelled';
        if ($job->started) {
            $this->advance($job);
        } else {
            $this->queues->endAs($job, 'cancelled', ['attempts' => 0]);
        }
    }

    /** Why a job that has not ended cannot go on. */
    public function obstacle(FakeJob $job): ?string
    {
        $job = $job->root();
        $workflow = $this->workflowOf($job);
        $earlier = $this->queues->predecessor($job);
        return match (true) {
            isset($this->running[$job->entryId]) => "the job $job->id is running",
            $job->outcome !== null => "the job $job->id has ended without it",
            $job->cancelReason === 'cancelled' => null,
            $job->heldReason !== null => $job->whyHeld(),
            $earlier !== null => $this->obstacle($earlier) ?? "the job $job->id waits for the earlier job with its id",
            $workflow !== null && $workflow->isWaiting => $workflow->obstacle(),
            default => null,
        };
    }

    /** Runs a job and its children until it ends, is held or needs a signal. */
    public function advance(FakeJob $job): void
    {
        $job = $job->root();
        $snoozes = 0;
        while ($this->obstacle($job) === null) {
            $this->running[$job->entryId] = true;
            try {
                $snoozedFor = $this->proceed($job);
            } finally {
                unset($this->running[$job->entryId]);
            }
            if ($job->outcome !== null) {
                unset($this->workflows[$job->entryId], $this->earlySignals["$job->queue $job->id"]);
            } elseif ($snoozedFor !== null && ++$snoozes > self::MAX_SNOOZES) {
                throw new LogicException("the job $job->id keeps snoozing: $snoozedFor");
            }
        }
    }

    public function replay(string $path): void
    {
        // The job and whatever it reports are no part of the client's queues.
        $job = new FakeJob('replay', $path, ['payload' => 'null'], $path);
        $job->isReplay = true;
        $workflow = new KitWorkflow(KitProcess::start($this->hello()), $job, $this->worker, new FakeQueues());
        $error = $workflow->runUntilRest(['op' => 'replay', 'path' => $path])['error'] ?? null;
        if ($error !== null) {
            throw new LogicException("the replay of $path has failed: $error");
        }
    }

    /** @return string|null The reason, if the job has snoozed. */
    private function proceed(FakeJob $job): ?string
    {
        $workflow = $this->workflowOf($job);
        if ($workflow !== null) {
            $rest = $workflow->resume();
        } elseif ($job->started && $job->cancelReason === 'cancelled') {
            $this->queues->endAs($job, 'cancelled', []);
            return null;
        } else {
            $line = $job->line($this->worker->handlerFor($job->type), $this->queues->finishedBatch($job));
            $kit = fn (): KitProcess => ($this->workflowOf($job) ?? $this->begin($job))->process;
            $ending = (new FakeRun($job, 1, $kit))->execute($this->worker, $line);
            $rest = $this->workflowOf($job)?->runUntilRest($ending);
            if ($rest === null) {
                $this->endPlainRun($job, $ending);
                return $ending['op'] === 'snooze' ? $ending['reason'] ?? 'no reason' : null;
            }
        }
        return $rest['state'] === 'snoozed' ? $rest['error'] ?? 'no reason' : null;
    }

    private function workflowOf(FakeJob $job): ?KitWorkflow
    {
        return $this->workflows[$job->root()->entryId] ?? null;
    }

    private function begin(FakeJob $job): KitWorkflow
    {
        $process = KitProcess::start($this->hello() + ($this->crashAt === null ? [] : ['crash_at' => $this->crashAt]));
        $workflow = new KitWorkflow($process, $job, $this->worker, $this->queues);
        foreach ($this->earlySignals["$job->queue $job->id"] ?? [] as $fields) {
            $workflow->signal($fields);
        }
        $workflow->begin();
        return $this->workflows[$job->entryId] = $workflow;
    }

    /** @return array<string, mixed> */
    private function hello(): array
    {
        return $this->worker->hello() + ['max_output' => $this->maxOutput];
    }

    /** @param Ending $ending */
    private function endPlainRun(FakeJob $job, array $ending): void
    {
        $error = isset($ending['error']) ? "{$ending['error']->class}: {$ending['error']->message}" : null;
        $isFinal = isset($ending['permanent']) || isset($ending['disable_key'])
            || $job->attempt >= $job->maxAttempts($this->worker->handlerFor($job->type));
        if ($ending['op'] === 'done') {
            $this->queues->endAs($job, 'succeeded', $this->storedOutput($ending));
        } elseif ($job->cancelReason === 'cancelled') {
            $this->queues->endAs($job, 'cancelled', ['error' => $ending['reason'] ?? null]);
        } elseif (isset($ending['disable_key'], $job->fields['key'])) {
            $job->heldReason = $error;
        } elseif (isset($ending['error']) && $isFinal) {
            $this->queues->endAs($job, 'dead', [
                'error' => $error,
                'error_class' => $ending['error']->class,
                'error_message' => $ending['error']->message === '' ? null : $ending['error']->message,
                'error_trace' => $ending['error']->trace ?? null,
            ]);
        } elseif ($error !== null) {
            $job->attempt++;
        }
    }

    /**
     * @param Ending $ending
     * @return array<string, mixed> The members of the outcome that tell of the output.
     */
    private function storedOutput(array $ending): array
    {
        $size = strlen(isset($ending['output_base64'])
            ? (string) base64_decode($ending['output_base64'])
            : Json::encode($ending['output'] ?? null));
        $problem = $ending['output_error']
            ?? ($size > $this->maxOutput ? "the output has $size bytes, and max_output is $this->maxOutput" : null);
        return $problem === null
            ? array_intersect_key($ending, ['output' => true, 'output_base64' => true])
            : ['output' => null, 'output_truncated' => true, 'output_error' => $problem];
    }
}
