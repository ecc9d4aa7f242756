<?php

declare(strict_types=1);

namespace Ackline\Testing;

use Ackline\Client;
use Ackline\Internal\Field;
use Ackline\Internal\Json;
use Ackline\Internal\NewSignal;
use Ackline\NewJob;
use Ackline\Outcome;
use Ackline\Producer;
use Ackline\Ticket;
use Ackline\UnknownOutcome;
use Ackline\WaitTimeout;
use Ackline\Worker;
use LogicException;
use stdClass;

/**
 * Records jobs in memory, and runs them on request. It needs no Redis, and skips delays, backoffs and sleeps.
 *
 * @phpstan-import-type Description from NewJob
 * @phpstan-type Ending array{
 *     op: 'done'|'fail'|'snooze'|'suspend', output?: mixed, output_base64?: string, output_error?: string,
 *     reason?: string, follow_ups?: list<stdClass>,
 *     error?: object{class: string, message: string}, permanent?: true, disable_key?: true,
 * }
 */
final class FakeClient implements Producer
{
    private const MAX_SNOOZES = 100;
    private const MAX_SUSPENSIONS = 1000;

    /** @var list<FakeJob> */
    private array $jobs = [];
    /** @var array<string, FakeJob> For each entry id, the job whose outcome it gets. */
    private array $answers = [];
    /** @var array<string, string> The newest entry id for each queue and id. */
    private array $newest = [];
    private readonly FakeSignals $signals;

    /**
     * @param Worker $worker The handlers. They are needed only to drain or wait.
     * @param int $maxOutput The worker's setting of that name, in bytes.
     */
    public function __construct(
        private readonly Worker $worker = new Worker(),
        private readonly int $maxOutput = 1024 * 1024,
    ) {
        $this->signals = new FakeSignals();
    }

    /** @return list<FakeJob> Every job that was not superseded, including follow-ups, children and ended ones. */
    public function jobs(?string $type = null): array
    {
        return array_values(array_filter($this->jobs, fn (FakeJob $job) => $type === null || $job->type === $type));
    }

    /** Runs every job, with its retries, follow-ups and children, until it ends, is held or needs a signal. */
    public function drain(): void
    {
        while (($job = $this->nextJob()) !== null) {
            $this->advance($job);
        }
    }

    public function enqueue(string $queue, NewJob $job): string
    {
        return $this->submit($queue, $job)->id;
    }

    public function submit(string $queue, NewJob $job): Ticket
    {
        return $this->add(Field::queue($queue), $job->fields);
    }

    public function enqueueMany(string $queue, iterable $jobs): array
    {
        return array_map(fn (NewJob $job): string => $this->enqueue($queue, $job), Client::toList($jobs));
    }

    public function enqueueAndWait(string $queue, NewJob $job, float $timeout): Outcome
    {
        return $this->wait($queue, $this->submit($queue, $job), $timeout);
    }

    public function wait(string $queue, string|Ticket $id, float $timeout): Outcome
    {
        $entryId = $id instanceof Ticket ? $id->entryId : $this->newest["$queue $id"] ?? $id;
        $job = $this->answers[$entryId] ?? null;
        if ($job === null || $job->queue !== $queue) {
            throw new WaitTimeout($queue, $id instanceof Ticket ? $id->id : $id);
        }
        if ($job->outcome !== null && $job !== $this->find($queue, $job->id)) {
            throw new UnknownOutcome($job->id, UnknownOutcome::OVERWRITTEN);
        }
        $earlier = $this->predecessor($job);
        if ($earlier !== null) {
            $this->advance($earlier);
        }
        if (isset($job->fields['after_batch'])) {
            $this->drain();
        }
        $this->advance($job);
        return $job->outcome ?? throw new LogicException("the job $job->id cannot end: {$this->obstacle($job)}");
    }

    public function signal(
        string $queue,
        string $jobId,
        string $name,
        mixed $payload = null,
        ?string $id = null,
        ?float $delay = null,
    ): void {
        $this->signals->add(Field::queue($queue), NewSignal::fields($jobId, $name, $payload, $id, $delay));
    }

    /** @param array<string, string> $fields */
    private function add(string $queue, array $fields): Ticket
    {
        $ticket = Ticket::of($fields, sprintf('%013d-0', count($this->answers) + 1));
        $this->newest["$queue $ticket->id"] = $ticket->entryId;
        $holder = isset($fields['id']) ? $this->find($queue, $ticket->id) : null;
        $holder = $holder !== null && $holder->hasTakenItsId() ? $holder : null;
        $isConflict = $holder !== null && !$ticket->isLike(Ticket::of($holder->fields, $holder->entryId));
        $id = $isConflict ? $ticket->entryId : $ticket->id;
        $job = new FakeJob($queue, $id, $fields, new FakeJournal($this->signals), $ticket->entryId);
        if ($isConflict) {
            $error = "the id $ticket->id is taken by a job of another type or key";
            self::end($job, 'dead', ['error' => $error, 'attempts' => 0]);
        } elseif ($holder !== null && !$ticket->replaces) {
            array_push($holder->batches, ...$job->batches);
            $this->answers[$ticket->entryId] = $holder;
            return $ticket;
        } elseif ($holder !== null && (!$holder->started || $holder->heldReason !== null)) {
            array_push($job->batches, ...$holder->batches);
            $this->jobs = array_values(array_filter($this->jobs, fn (FakeJob $each) => $each !== $holder));
            $this->answers = array_map(fn (FakeJob $each) => $each === $holder ? $job : $each, $this->answers);
        }
        $this->jobs[] = $this->answers[$ticket->entryId] = $job;
        return $ticket;
    }

    /** @param Description $job */
    private function addDescribed(array $job): FakeJob
    {
        $bytes = isset($job['payload_base64']) ? ['payload' => (string) base64_decode($job['payload_base64'])] : [];
        return $this->answers[$this->add($job['queue'], $job['fields'] + $bytes)->entryId];
    }

    private function find(string $queue, string $id): ?FakeJob
    {
        $found = array_filter($this->jobs, fn (FakeJob $job) => $job->queue === $queue && $job->id === $id);
        return array_pop($found);
    }

    /** The earlier job with this one's id that has to end first. */
    private function predecessor(FakeJob $job): ?FakeJob
    {
        foreach (isset($job->fields['id']) ? $this->jobs : [] as $each) {
            if ($each->queue === $job->queue && $each->id === $job->id && $each->outcome === null) {
                return $each === $job || $job->outcome !== null ? null : $each;
            }
        }
        return null;
    }

    private function nextJob(): ?FakeJob
    {
        foreach ($this->jobs as $job) {
            if (
                $job->outcome === null
                && !$this->awaitsBatch($job)
                && $this->obstacle($job) === null
            ) {
                return $job;
            }
        }
        return null;
    }

    /** The missing signal or the disabled key, if neither the job nor any of its children can go on. */
    private function obstacle(FakeJob $job): ?string
    {
        if ($job->cancelReason === 'cancelled') {
            return null;
        }
        if ($job->heldReason !== null) {
            return "the job $job->id is held, since it has disabled its key: $job->heldReason";
        }
        $earlier = $this->predecessor($job);
        if ($earlier !== null) {
            return $this->obstacle($earlier) ?? "the job $job->id waits for the earlier job with its id";
        }
        $obstacles = array_map($this->obstacle(...), $job->journal->unfinishedChildren());
        if ($obstacles !== []) {
            return in_array(null, $obstacles, true) ? null : $obstacles[0];
        }
        return $job->awaitedSignal === null || $this->signals->has($job, $job->awaitedSignal)
            ? null
            : "the job $job->id waits for the signal \"$job->awaitedSignal\", which has not been sent";
    }

    private function awaitsBatch(FakeJob $callback): bool
    {
        $batch = $callback->fields['after_batch'] ?? null;
        $isMember = fn (FakeJob $job) => $job->queue === $callback->queue && in_array($batch, $job->batches, true);
        $isOpen = fn (FakeJob $job) => $job->outcome === null && $isMember($job);
        return $batch !== null && array_filter($this->jobs, $isOpen) !== [];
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

    /** Runs a job and its children until it ends, is held or needs a signal. */
    private function advance(FakeJob $job): void
    {
        $snoozes = $suspensions = 0;
        while ($job->outcome === null && $this->obstacle($job) === null) {
            $waits = $job->awaitedSignal !== null || $job->heldReason !== null || $job->journal->children !== [];
            if ($job->cancelReason === 'cancelled' && $waits) {
                self::cancel($job);
                return;
            }
            $children = $job->journal->unfinishedChildren();
            if ($children !== []) {
                array_map($this->advance(...), $children);
                continue;
            }
            $answer = $this->run($job);
            if ($answer['op'] === 'snooze' && ++$snoozes > self::MAX_SNOOZES) {
                throw new LogicException("the job $job->id keeps snoozing: " . ($answer['reason'] ?? 'no reason'));
            }
            if ($answer['op'] === 'suspend' && ++$suspensions > self::MAX_SUSPENSIONS) {
                throw new LogicException("the job $job->id keeps suspending, and may be in an endless loop");
            }
        }
    }

    /**
     * Runs the handler once, and applies the message that ends the run.
     *
     * @return Ending That message.
     */
    private function run(FakeJob $job): array
    {
        $handler = $this->worker->handlerFor($job->type);
        $job->awaitedSignal = null;
        $job->started = true;
        $job->journal->startRun();
        $line = $job->line($handler, $this->finishedBatch($job));
        /** @var stdClass $message */
        $message = Json::decode((string) $this->worker->answer($line, new FakeChannel($job)), false);
        /** @var Ending $answer */
        $answer = (array) $message;
        $error = isset($answer['error'])
            ? "{$answer['error']->class}: {$answer['error']->message}"
            : $job->journal->refusal;
        $isFinal = isset($answer['permanent']) || isset($answer['disable_key']);
        $stop = $job->cancelReason;
        $job->cancelReason = $stop === 'cancelled' ? $stop : null;
        if ($answer['op'] === 'done') {
            foreach ($answer['follow_ups'] ?? [] as $followUp) {
                /** @var Description $description */
                $description = Json::decode(Json::encode($followUp));
                $this->addDescribed($description);
            }
            self::end($job, 'succeeded', $this->storedOutput($answer));
        } elseif ($stop === 'cancelled') {
            self::end($job, 'cancelled', ['error' => $error]);
        } elseif ($error === null) {
            array_push($job->journal->children, ...array_map($this->addDescribed(...), $job->journal->newChildren));
        } elseif ($stop !== null && $stop !== 'timeout') {
            // A run that a deploy has cut off uses no attempt.
            return $answer;
        } elseif (isset($answer['disable_key'], $job->fields['key'])) {
            $job->heldReason = $error;
        } elseif ($answer['op'] === 'suspend' || $isFinal || $job->attempt >= $job->maxAttempts($handler)) {
            self::end($job, 'dead', ['error' => $error]);
        } else {
            $job->attempt++;
            $job->checkpoint = $stop === null ? null : $job->checkpoint;
        }
        return $answer;
    }

    /**
     * @param Ending $answer
     * @return array<string, mixed> The members of the outcome that tell of the output.
     */
    private function storedOutput(array $answer): array
    {
        $size = strlen(isset($answer['output_base64'])
            ? (string) base64_decode($answer['output_base64'])
            : Json::encode($answer['output'] ?? null));
        $problem = $answer['output_error']
            ?? ($size > $this->maxOutput ? "the output has $size bytes, and max_output is $this->maxOutput" : null);
        return $problem === null
            ? array_intersect_key($answer, ['output' => true, 'output_base64' => true])
            : ['output' => null, 'output_truncated' => true, 'output_error' => $problem];
    }

    private static function cancel(FakeJob $job): void
    {
        self::end($job, 'cancelled', []);
        array_map(self::cancel(...), $job->journal->unfinishedChildren());
    }

    /** @param array<string, mixed> $details */
    private static function end(FakeJob $job, string $state, array $details): void
    {
        $job->awaitedSignal = $job->heldReason = null;
        $named = ['id' => $job->id, 'entry_id' => $job->entryId, 'type' => $job->type];
        $outcome = ['state' => $state, 'attempts' => $job->attempt, 'key' => $job->fields['key'] ?? null];
        $job->outcome = new Outcome(Json::encode($details + $named + $outcome));
    }
}
