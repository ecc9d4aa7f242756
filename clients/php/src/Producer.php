<?php

declare(strict_types=1);

namespace Ackline;

/** What application code should depend on, so that its tests can pass a Testing\FakeClient. */
interface Producer
{
    /** Returns the job's id. */
    public function enqueue(string $queue, NewJob $job): string;

    /**
     * Adds the jobs in order. It is not atomic.
     *
     * @param iterable<NewJob> $jobs
     * @return list<string> The jobs' ids.
     * @throws EnqueueFailed which says which of them were added.
     */
    public function enqueueMany(string $queue, iterable $jobs): array;

    /** @throws WaitTimeout after $timeout seconds. */
    public function enqueueAndWait(string $queue, NewJob $job, float $timeout): Outcome;

    /**
     * @throws WaitTimeout after $timeout seconds.
     * @throws UnknownOutcome
     */
    public function wait(string $queue, string $id, float $timeout): Outcome;

    /**
     * Sends a signal to a workflow, which keeps it until it waits for that name.
     *
     * @param mixed $payload Plain JSON: null, scalars, and arrays or stdClass of those.
     * @param string|null $id The signal's own id. A repeat for the same workflow and name is dropped.
     * @param float|null $delay In seconds.
     */
    public function signal(
        string $queue,
        string $jobId,
        string $name,
        mixed $payload = null,
        ?string $id = null,
        ?float $delay = null,
    ): void;
}
