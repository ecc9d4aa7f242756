<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Ackline\Internal\Json;
use Ackline\Job;
use Ackline\PermanentFailure;
use Ackline\RetryIn;
use Illuminate\Container\Container;
use Illuminate\Contracts\Queue\Job as JobContract;
use Illuminate\Queue\Jobs\Job as BaseJob;
use Illuminate\Queue\ManuallyFailedException;
use Throwable;

/** What a job class has as $this->job. Through $ackline it can report progress and save checkpoints. */
final class AcklineJob extends BaseJob implements JobContract
{
    private int $releaseDelay = 0;
    private ?Throwable $failure = null;

    /** @internal */
    public function __construct(Container $container, string $connectionName, public readonly Job $ackline)
    {
        $this->container = $container;
        $this->connectionName = $connectionName;
        $this->queue = $ackline->queue;
    }

    public function getJobId(): string
    {
        return $this->ackline->id;
    }

    public function attempts(): int
    {
        return $this->ackline->attempt;
    }

    /**
     * Laravel asks for this many times in each job, and its own version decodes the JSON each time.
     *
     * @return array<string, mixed>
     */
    public function payload(): array
    {
        /** @var array<string, mixed> */
        return $this->ackline->payload();
    }

    public function getRawBody(): string
    {
        return Json::encode($this->ackline->payload(associative: false));
    }

    public function release($delay = 0): void
    {
        parent::release($delay);
        $this->releaseDelay = (int) $this->secondsUntil($delay);
    }

    /** A child that the job has forked must not go on to Laravel's retries, events and failed(). */
    public function fire(): void
    {
        try {
            parent::fire();
        } catch (Throwable $error) {
            $this->ackline->exitIfInFork($error);
            throw $error;
        }
        $this->ackline->exitIfInFork();
    }

    /** Laravel asks this as soon as handle() has returned, before a forked child could advance a chain or a batch. */
    public function isReleased(): bool
    {
        $this->ackline->exitIfInFork();
        return parent::isReleased();
    }

    public function fail($e = null): void
    {
        $this->ackline->exitIfInFork($e ?? new ManuallyFailedException());
        $this->failure ??= $e;
        parent::fail($e);
    }

    /**
     * What Laravel has decided about this attempt, as the exception that tells the worker. Null is a success.
     *
     * @internal
     */
    public function verdict(?Throwable $thrown): ?Throwable
    {
        $cause = $this->failure ?? $thrown;
        return match (true) {
            $this->hasFailed() => new PermanentFailure($cause === null ? 'the job called fail()' : '', 0, $cause),
            // A release is not a snooze, because Laravel counts it as an attempt.
            $this->isReleased() => new RetryIn($this->releaseDelay, $cause === null ? 'released' : '', $cause),
            $this->isDeleted() => null,
            // Laravel's other drivers also run a job again if it is neither deleted nor released.
            default => new RetryIn(90, 'the job was neither deleted nor released', $cause),
        };
    }
}
