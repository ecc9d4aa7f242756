<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Ackline\Cancelled;
use Ackline\Internal\Json;
use Ackline\Internal\RetryAgain;
use Ackline\Job;
use Ackline\PermanentFailure;
use Ackline\Snooze;
use Illuminate\Container\Container;
use Illuminate\Contracts\Queue\Job as JobContract;
use Illuminate\Queue\CallQueuedHandler;
use Illuminate\Queue\Jobs\Job as BaseJob;
use Illuminate\Queue\ManuallyFailedException;
use Throwable;

/** What a job class has as $this->job. Through $ackline it can report progress and save checkpoints. */
final class AcklineJob extends BaseJob implements JobContract
{
    /** @internal */
    public readonly Notes $notes;
    /** @internal */
    public readonly OverlapLocks $overlapLocks;

    private readonly int $attempts;
    private int $releaseDelay = 0;
    private ?Throwable $failure = null;
    private ?Cancelled $interruption = null;

    /** @internal */
    public function __construct(Container $container, string $connectionName, public readonly Job $ackline)
    {
        $this->container = $container;
        $this->connectionName = $connectionName;
        $this->queue = $ackline->queue;
        $this->notes = new Notes($ackline);
        $this->overlapLocks = new OverlapLocks($container, $this->notes);
        $this->attempts = $ackline->attempt + $this->notes->releases();
    }

    public function getJobId(): string
    {
        return $this->ackline->id;
    }

    public function attempts(): int
    {
        return $this->attempts;
    }

    /** In a final run there is no limit, or Laravel would fail the job for its tries before fire() gives the cause. */
    public function maxTries(): mixed
    {
        return $this->ackline->ended === null ? parent::maxTries() : 0;
    }

    public function retryUntil(): mixed
    {
        return $this->ackline->ended === null ? parent::retryUntil() : null;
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
        $ended = $this->ackline->ended;
        if ($ended !== null) {
            $ended['cause'] === 'cancelled' ? $this->hearOfCancel() : $this->hearOfDeath($ended['cause']);
            return;
        }
        try {
            parent::fire();
        } catch (Throwable $error) {
            $this->ackline->exitIfInFork($error);
            if (!$error instanceof Cancelled || in_array($this->ackline->cancelReason(), [null, 'timeout'], true)) {
                throw $error;
            }
            // The job has stopped as it was asked to, which Laravel must not count against it.
            $this->interruption = $error;
            $this->release();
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
        try {
            parent::fail($e);
        } finally {
            $this->notes->noteFailure(substr($this->failure?->getMessage() ?? 'the job called fail()', 0, 1000));
        }
    }

    /**
     * What Laravel has decided about this attempt, as the exception that tells the worker. Null is a success.
     *
     * @internal
     */
    public function verdict(?Throwable $thrown): ?Throwable
    {
        $cause = $this->failure ?? $thrown;
        if ($this->hasFailed()) {
            return new PermanentFailure($cause === null ? 'the job called fail()' : '', 0, $cause);
        }
        if ($this->ackline->ended !== null) {
            return null;
        }
        if ($this->interruption !== null) {
            return $this->interruption;
        }
        if (!$this->isReleased() && $this->isDeleted()) {
            return null;
        }
        if ($cause !== null) {
            $this->notes->clearOwnCheckpoint();
        }
        // Laravel's other drivers also run a job again if it is neither deleted nor released.
        return $this->isReleased()
            ? $this->verdictOfRelease($cause)
            : new RetryAgain(90, 'the job was neither deleted nor released', $cause);
    }

    protected function resolve($class): mixed
    {
        $isLaravels = $class === CallQueuedHandler::class && !$this->container->bound($class);
        return parent::resolve($isLaravels ? CommandHandler::class : $class);
    }

    /**
     * A release uses one of Laravel's tries, but is no failure, so it is a snooze that the notes count.
     * A worker that has asked the job to stop would drop a snooze's delay.
     */
    private function verdictOfRelease(?Throwable $cause): Throwable
    {
        return $cause === null && $this->ackline->cancelReason() === null && $this->notes->countRelease()
            ? new Snooze($this->releaseDelay, 'released')
            : new RetryAgain($this->releaseDelay, $cause === null ? 'released' : '', $cause);
    }

    /** Someone has chosen this end, so the job is not put in failed_jobs, from where queue:retry would bring it back. */
    private function hearOfCancel(): void
    {
        $this->delete();
        $cancelled = new Cancelled('cancelled');
        $data = $this->payload()['data'] ?? null;
        $canBeRead = !is_array($data) || !isset($data['command'])
            || $this->container->make(CommandHandler::class)->prepareCancel($this, $data, $cancelled);
        if ($canBeRead) {
            $this->failed($cancelled);
        }
    }

    /** As Laravel does for a job that has no tries left, this fails it and then throws. */
    private function hearOfDeath(string $cause): never
    {
        $error = $cause === 'timeout' ? Deaths::timeout($this) : Deaths::cutOff($this);
        $this->fail($error);
        throw $error;
    }
}
