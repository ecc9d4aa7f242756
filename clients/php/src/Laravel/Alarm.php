<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Closure;
use Illuminate\Contracts\Cache\Repository;
use Illuminate\Contracts\Events\Dispatcher;
use Illuminate\Queue\Events\JobTimedOut;
use Illuminate\Queue\MaxAttemptsExceededException;
use Illuminate\Queue\TimeoutExceededException;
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
        private readonly Worker $laravel,
        private readonly WorkerOptions $options,
        private readonly Dispatcher $events,
        private readonly Repository $cache,
        private readonly FailureNotes $notes,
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

    private function ring(AcklineJob $job, int $seconds): void
    {
        $reason = "{$job->resolveName()} has timed out";
        file_put_contents('php://stderr', "$reason\n");
        try {
            if ($job->shouldFailOnTimeout() || $this->isLastTry($job) || $this->hasUsedItsExceptions($job)) {
                $job->fail(self::exception($job));
            }
            if (class_exists(JobTimedOut::class)) {
                $this->events->dispatch(new JobTimedOut($job->getConnectionName(), $job, $seconds));
            }
        } catch (Throwable $error) {
            // Thrown on from here, it would land in the job's own code, which could catch it and carry on.
            file_put_contents('php://stderr', "Cannot record the timeout: {$error->getMessage()}\n");
        }
        try {
            if ($job->hasFailed()) {
                $this->notes->leave($job->ackline, $reason);
            }
        } finally {
            $this->laravel->kill(Worker::EXIT_ERROR, $this->options);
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

    private static function exception(AcklineJob $job): MaxAttemptsExceededException
    {
        $message = "{$job->resolveName()} has timed out.";
        return match (true) {
            !class_exists(TimeoutExceededException::class) => new MaxAttemptsExceededException($message),
            method_exists(TimeoutExceededException::class, 'forJob') => TimeoutExceededException::forJob($job),
            default => new TimeoutExceededException($message),
        };
    }
}
