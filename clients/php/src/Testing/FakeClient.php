<?php

declare(strict_types=1);

namespace Ackline\Testing;

use Ackline\Internal\Field;
use Ackline\Internal\Json;
use Ackline\NewJob;
use Ackline\Outcome;
use Ackline\Producer;
use Ackline\WaitTimeout;
use Ackline\Worker;
use LogicException;

/** Records jobs in memory, and runs them on request. It needs no Redis, and skips all delays and backoffs. */
final class FakeClient implements Producer
{
    private const MAX_ATTEMPTS = 15;
    private const MAX_SNOOZES = 100;

    /** @var list<FakeJob> */
    private array $jobs = [];

    /** @param Worker $worker The handlers. They are needed only to drain or wait. */
    public function __construct(private readonly Worker $worker = new Worker())
    {
    }

    /** @return list<FakeJob> Every job so far, including follow-ups and those that have ended. */
    public function jobs(?string $type = null): array
    {
        return array_values(array_filter($this->jobs, fn (FakeJob $job) => $type === null || $job->type === $type));
    }

    /** Runs every job to its end, with its retries and follow-ups. */
    public function drain(): void
    {
        while (($job = $this->nextJob()) !== null) {
            $this->finish($job);
        }
    }

    public function enqueue(string $queue, NewJob $job): string
    {
        return $this->add(Field::queue($queue), $job->fields);
    }

    public function enqueueMany(string $queue, iterable $jobs): array
    {
        return array_map(fn (NewJob $job): string => $this->enqueue($queue, $job), array_values([...$jobs]));
    }

    public function enqueueAndWait(string $queue, NewJob $job, float $timeout): Outcome
    {
        return $this->wait($queue, $this->enqueue($queue, $job), $timeout);
    }

    public function wait(string $queue, string $id, float $timeout): Outcome
    {
        $job = $this->find($queue, $id) ?? throw new WaitTimeout($queue, $id);
        if (isset($job->fields['after_batch'])) {
            $this->drain();
        }
        return $job->outcome ?? $this->finish($job);
    }

    /** @param array<string, string> $fields */
    private function add(string $queue, array $fields): string
    {
        $id = $fields['id'] ?? sprintf('%013d-0', count($this->jobs) + 1);
        $earlier = $this->find($queue, $id);
        if ($earlier === null || $earlier->outcome?->succeeded() === false) {
            $this->jobs[] = new FakeJob($queue, $id, $fields);
        }
        return $id;
    }

    private function find(string $queue, string $id): ?FakeJob
    {
        $found = array_filter($this->jobs, fn (FakeJob $job) => $job->queue === $queue && $job->id === $id);
        return array_pop($found);
    }

    private function nextJob(): ?FakeJob
    {
        foreach ($this->jobs as $job) {
            if ($job->outcome === null && !in_array(null, $this->memberStates($job), true)) {
                return $job;
            }
        }
        return null;
    }

    /** @return array<?string> For a batch's callback, how each member ended. */
    private function memberStates(FakeJob $callback): array
    {
        $batch = $callback->fields['after_batch'] ?? null;
        $members = $batch === null ? [] : array_filter(
            $this->jobs,
            fn (FakeJob $job) => $job->queue === $callback->queue && ($job->fields['batch'] ?? null) === $batch,
        );
        return array_map(fn (FakeJob $job) => $job->outcome?->state, $members);
    }

    /** @return array<string, int|string>|null */
    private function finishedBatch(FakeJob $job): ?array
    {
        return isset($job->fields['after_batch']) ? [
            'name' => $job->fields['after_batch'],
            ...['succeeded' => 0, 'dead' => 0, 'cancelled' => 0, 'expired' => 0],
            ...array_count_values(array_filter($this->memberStates($job))),
        ] : null;
    }

    private function finish(FakeJob $job): Outcome
    {
        $maxAttempts = (int) ($job->fields['max_attempts'] ?? self::MAX_ATTEMPTS);
        $attempt = 1;
        $snoozes = 0;
        while (true) {
            $line = $job->line($attempt, $maxAttempts, $this->finishedBatch($job));
            $answer = Json::decode((string) $this->worker->answer($line, new FakeChannel($job)), false);
            if ($answer->op === 'done') {
                foreach ($answer->follow_ups ?? [] as $followUp) {
                    $this->add($followUp->queue, (array) $followUp->fields);
                }
                $output = array_intersect_key((array) $answer, ['output' => true, 'output_base64' => true]);
                return self::end($job, 'succeeded', $attempt, $output);
            }
            $error = isset($answer->error) ? "{$answer->error->class}: {$answer->error->message}" : null;
            if ($job->cancelReason !== null) {
                return self::end($job, 'cancelled', $attempt, ['error' => $error]);
            }
            if ($answer->op === 'snooze') {
                if (++$snoozes > self::MAX_SNOOZES) {
                    throw new LogicException("the job $job->id keeps snoozing: " . ($answer->reason ?? 'no reason'));
                }
            } elseif (isset($answer->permanent) || $attempt >= $maxAttempts) {
                return self::end($job, 'dead', $attempt, ['error' => $error]);
            } else {
                $attempt++;
                $job->checkpoint = null;
            }
        }
    }

    /** @param array<string, mixed> $details */
    private static function end(FakeJob $job, string $state, int $attempts, array $details): Outcome
    {
        $job->outcome = new Outcome(Json::encode(compact('state', 'attempts') + ['id' => $job->id] + $details));
        return $job->outcome;
    }
}
