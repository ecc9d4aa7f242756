<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Closure;
use Illuminate\Contracts\Cache\Repository;
use Illuminate\Contracts\Events\Dispatcher;
use Illuminate\Database\Connection;
use Illuminate\Database\DatabaseManager;
use Illuminate\Foundation\Application;
use Illuminate\Queue\Events\JobTimedOut;
use Illuminate\Queue\Worker;
use Illuminate\Queue\WorkerOptions;
use Illuminate\Support\Carbon;
use Throwable;

/**
 * Ends a job that runs for too long, by the rules of queue:work, which has no public method for this.
 *
 * @internal
 */
final class Alarm
{
    private const EXCEPTION_COUNT_TTL = 86400;

    public function __construct(
        private readonly Application $app,
        private readonly WorkerOptions $options,
        private readonly Dispatcher $events,
        private readonly Repository $cache,
        private readonly Loop $loop,
    ) {
    }

    /** @param Closure(): void $work */
    public function during(AcklineJob $job, Closure $work): void
    {
        if (!extension_loaded('pcntl')) {
            $work();
            return;
        }
        $seconds = $this->secondsFor($job);
        pcntl_async_signals(true);
        pcntl_signal(SIGALRM, fn () => $this->ring($job, $seconds));
        pcntl_alarm($seconds);
        try {
            $work();
        } finally {
            pcntl_alarm(0);
        }
    }

    /** The alarm also comes before the worker's own timeout, so that Laravel sees every timeout. */
    private function secondsFor(AcklineJob $job): int
    {
        $left = (int) max(1, min($job->ackline->secondsLeft(), 2 ** 31 - 1));
        $timeout = (int) ($job->timeout() ?? $this->options->timeout);
        return $timeout > 0 ? min($timeout, $left) : $left;
    }

    /** It is also called for a job that the alarm could not interrupt, so that the worker had to kill it. */
    public function announce(AcklineJob $job, ?int $seconds = null): void
    {
        if (class_exists(JobTimedOut::class)) {
            $seconds ??= (int) ($job->timeout() ?? $this->options->timeout);
            $this->events->dispatch(new JobTimedOut($job->getConnectionName(), $job, $seconds));
        }
    }

    private function ring(AcklineJob $job, int $seconds): void
    {
        file_put_contents('php://stderr', "{$job->resolveName()} has timed out\n");
        // What is recorded inside one of the job's transactions would be lost with the process.
        foreach ($this->databases() as $database) {
            self::tryTo('roll back a transaction', static fn () => $database->rollBack(0));
        }
        self::tryTo('record the timeout', function () use ($job): void {
            if ($job->shouldFailOnTimeout() || $this->isLastTry($job) || $this->hasUsedItsExceptions($job)) {
                $job->fail(Deaths::timeout($job));
            }
        });
        self::tryTo('announce the timeout', fn () => $this->announce($job, $seconds));
        self::tryTo("release the job's locks", $job->overlapLocks->release(...));
        self::tryTo('announce the stop', $this->loop->killAfterTimeout(...));
        exit(Worker::EXIT_ERROR);
    }

    /** @return array<array-key, Connection> */
    private function databases(): array
    {
        $manager = $this->app->resolved('db') ? $this->app->make('db') : null;
        return $manager instanceof DatabaseManager ? $manager->getConnections() : [];
    }

    /** An exception from a signal handler would land in the job's own code, which could catch it and carry on. */
    private static function tryTo(string $what, Closure $action): void
    {
        try {
            $action();
        } catch (Throwable $error) {
            file_put_contents('php://stderr', "Cannot $what: {$error->getMessage()}\n");
        }
    }

    private function isLastTry(AcklineJob $job): bool
    {
        $tries = (int) ($job->maxTries() ?? $this->options->maxTries);
        $until = $job->retryUntil();
        return $until ? $until <= Carbon::now()->getTimestamp() : $tries > 0 && $job->attempts() >= $tries;
    }

    /** A timeout counts as an exception, in the same count that Laravel keeps for those. */
    private function hasUsedItsExceptions(AcklineJob $job): bool
    {
        $limit = $job->maxExceptions();
        if ($limit === null || $job->uuid() === null) {
            return false;
        }
        $key = "job-exceptions:{$job->uuid()}";
        $this->cache->add($key, 0, self::EXCEPTION_COUNT_TTL);
        if ((int) $this->cache->increment($key) < $limit) {
            return false;
        }
        $this->cache->forget($key);
        return true;
    }
}
