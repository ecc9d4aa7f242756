<?php

declare(strict_types=1);

namespace Ackline;

use Ackline\Internal\Field;
use Ackline\Internal\HandlerOptions;
use Ackline\Internal\Run;
use Ackline\Internal\Workflow\CleanUp;
use Ackline\Internal\Workflow\Journal;
use Ackline\Internal\Workflow\Outputs;
use Ackline\Internal\Workflow\Step;
use Ackline\Internal\Workflow\StoredValue;
use InvalidArgumentException;
use LogicException;
use stdClass;

/**
 * A job's durable steps. Whenever the job resumes or is retried, its handler starts from the top, and each operation
 * that has finished ends as it did then. Any method throws Suspended when the job has to wait.
 *
 * Durations are in seconds, and $associative is that of json_decode().
 *
 * @phpstan-import-type Description from NewJob
 */
final class Workflow
{
    /** @internal */
    public function __construct(
        private readonly Run $run,
        private readonly Journal $journal,
        private readonly CleanUp $cleanUp,
        private readonly string $queue,
    ) {
    }

    /**
     * Runs the function unless its result is stored. If it throws and the workflow goes on, a replay throws the same.
     * A step runs again if the job fails with its exception, or if it is cut off before it is stored.
     *
     * @template T
     * @param callable(): T $function It returns null, a scalar or arrays of those, or an instance of $as.
     * @param class-string|null $as
     * @param int|null $maxAttempts How often to try the function before step() throws. That uses no attempt of the job.
     * @param float|null $backoff The wait after its first failure, which grows up to $maxBackoff.
     * @return T
     */
    public function step(
        string $name,
        callable $function,
        ?string $as = null,
        ?int $maxAttempts = null,
        ?float $backoff = null,
        ?float $maxBackoff = null,
    ): mixed {
        if ($maxAttempts === null && ($backoff ?? $maxBackoff) !== null) {
            throw new InvalidArgumentException("a step's backoff and maxBackoff need its maxAttempts");
        }
        $options = ['maxAttempts' => $maxAttempts, 'backoff' => $backoff, 'maxBackoff' => $maxBackoff];
        /** @var T */
        return (new Step($this->journal, $name, $as))->run($function(...), HandlerOptions::describe($options));
    }

    /** Suspends the job, which then takes no slot and no process. */
    public function sleep(string $name, float $seconds): void
    {
        $this->journal->ask('sleep', ['name' => $name, 'delay' => Field::delay('seconds', $seconds)]);
    }

    /**
     * Adds a job once, and returns its output. The queue is this job's own by default.
     *
     * @param class-string|null $as The class that the job's handler returns.
     * @throws ChildFailed
     */
    public function call(
        string $name,
        NewJob $job,
        ?string $queue = null,
        bool $associative = true,
        ?string $as = null,
    ): mixed {
        return $this->callAll($name, [$job], $queue, $associative, $as)[0];
    }

    /**
     * Adds jobs once, which can run at the same time.
     *
     * @param iterable<NewJob|array{NewJob, string}> $jobs A pair gives a job a queue other than $queue.
     * @param class-string|null $as The class that the jobs' handlers return.
     * @return list<mixed> Their outputs, in the same order.
     * @throws ChildFailed once all have ended.
     */
    public function callAll(
        string $name,
        iterable $jobs,
        ?string $queue = null,
        bool $associative = true,
        ?string $as = null,
    ): array {
        $children = [];
        foreach ($jobs as $job) {
            $children[] = $this->describe($job, $queue);
        }
        /** @var list<stdClass> $outcomes */
        $outcomes = StoredValue::withObjects($this->journal->ask('call', ['name' => $name, 'jobs' => $children]));
        return Outputs::of($name, $outcomes, $associative, $as);
    }

    /** Returns the next signal of that name, even if it was sent earlier, or null once the timeout has passed. */
    public function waitForSignal(string $name, ?float $timeout = null, bool $associative = true): ?Signal
    {
        $limit = $timeout === null ? [] : ['timeout' => Field::delay('timeout', $timeout)];
        $reply = $this->journal->ask('wait_for_signal', ['name' => $name] + $limit);
        if (!isset($reply['value'])) {
            return null;
        }
        /** @var array{payload: mixed}|stdClass $signal */
        $signal = $associative ? $reply['value'] : StoredValue::withObjects($reply);
        return new Signal(is_array($signal) ? $signal['payload'] : $signal->payload);
    }

    /**
     * Waits for whichever comes first. The jobs that lose are cancelled, and the signals are left for later waits.
     *
     * @param list<string> $signals Their names.
     * @param array<string, int|float> $sleeps Seconds, by name.
     * @param array<string, NewJob|array{NewJob, string}> $jobs By name. A pair gives a job another queue.
     * @param class-string|null $as The class that the jobs' handlers return.
     * @throws ChildFailed if the first thing to happen is that a job ends without success.
     */
    public function first(
        string $name,
        array $signals = [],
        array $sleeps = [],
        array $jobs = [],
        bool $associative = true,
        ?string $as = null,
    ): Winner {
        $of = array_map(static fn (string $signal): array => ['name' => $signal], array_values($signals));
        foreach ($sleeps as $sleep => $seconds) {
            $of[] = ['name' => (string) $sleep, 'delay' => Field::delay('a sleep', $seconds)];
        }
        foreach ($jobs as $child => $job) {
            $of[] = ['name' => (string) $child, 'job' => $this->describe($job)];
        }
        $reply = $this->journal->ask('first', ['name' => $name, 'of' => $of]);
        /** @var array{name: string, payload?: mixed, outcome?: mixed} $winner */
        $winner = $reply['value'] ?? null;
        if ($associative && !isset($winner['outcome'])) {
            return new Winner($winner['name'], $winner['payload'] ?? null);
        }
        /** @var stdClass $withObjects */
        $withObjects = StoredValue::withObjects($reply);
        $outcome = $withObjects->outcome ?? null;
        return new Winner($winner['name'], $outcome instanceof stdClass
            ? Outputs::of($name, [$outcome], $associative, $as)[0]
            : $withObjects->payload ?? null);
    }

    /** Marks a change to the code. It is false for a workflow that had passed this place before the marker existed. */
    public function patched(string $name): bool
    {
        return ($this->journal->ask('patched', ['name' => $name])['value'] ?? null) === true;
    }

    /**
     * Starts the workflow afresh under the same id, with this payload and an empty journal.
     *
     * @throws InvalidValue if the payload would not arrive as it is.
     */
    public function continueAsNew(mixed $payload): never
    {
        if ($this->run->followUps !== []) {
            throw new PermanentFailure('continueAsNew() would lose the follow-ups; call those jobs instead');
        }
        $job = (new NewJob(null, $payload))->describe($this->queue);
        unset($job['queue']);
        $this->journal->ask('continue_as_new', ['job' => $job]);
        throw new LogicException('the worker has not suspended a workflow that continues as new');
    }

    /**
     * Has the function run if the workflow is cancelled from here on. Such functions run last first, once the handler
     * has unwound, and can use every operation but continueAsNew().
     */
    public function onCancel(callable $function): void
    {
        $this->journal->refuseInsideStep('onCancel()');
        $this->journal->throwIfSuspended();
        $this->cleanUp->add($function(...));
    }

    /**
     * @param NewJob|array{NewJob, string} $job
     * @return Description
     */
    private function describe(NewJob|array $job, ?string $queue = null): array
    {
        return is_array($job) ? $job[0]->describe($job[1]) : $job->describe($queue ?? $this->queue);
    }
}
