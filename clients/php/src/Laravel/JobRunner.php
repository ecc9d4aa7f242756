<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Ackline\Job;
use Ackline\PermanentFailure;
use Ackline\Snooze;
use Illuminate\Contracts\Cache\Repository;
use Illuminate\Queue\Worker;
use Illuminate\Queue\WorkerOptions;
use Throwable;

/**
 * One turn of Laravel's own worker loop, so that Laravel alone decides about tries, backoff, events and failed().
 *
 * @internal
 */
final class JobRunner extends Worker
{
    private const PAUSE_SECONDS = 3;
    private const RESTART_CHECK_NANOSECONDS = 1_000_000_000;

    private ?AcklineJob $acklineJob = null;
    /** @var int|null */
    private readonly mixed $restartAtStart;
    private int|float $nextRestartCheck = 0;

    public function __construct(
        Worker $laravel,
        Repository $cache,
        private readonly AcklineQueue $acklineQueue,
        private readonly WorkerOptions $acklineOptions,
    ) {
        parent::__construct(
            $laravel->manager,
            $laravel->events,
            $laravel->exceptions,
            $laravel->isDownForMaintenance,
            $laravel->resetScope,
        );
        $this->setCache($cache);
        $this->restartAtStart = $this->getTimestampOfLastQueueRestart();
    }

    public function __invoke(mixed $payload, Job $run): void
    {
        if (!is_array($payload) || !is_string($payload['job'] ?? null)) {
            throw new PermanentFailure('the payload is not that of a Laravel job');
        }
        // This comes before the job, so that a process that was idle during a deploy does not run it with old code.
        if ($this->wasToldToRestart()) {
            $run->retireProcess();
            throw new Snooze(0, 'its process is replaced after queue:restart');
        }
        $connection = $this->acklineQueue->getConnectionName();
        if (!$this->daemonShouldRun($this->acklineOptions, $connection, $run->queue)) {
            throw new Snooze(self::PAUSE_SECONDS, 'the application is down for maintenance, or paused', throttle: true);
        }
        // @mago-expect analysis:redundant-comparison,redundant-condition Laravel's docblock leaves out null.
        if ($this->resetScope !== null) {
            ($this->resetScope)();
        }
        // Laravel would catch Suspended, count it as a failure and perhaps call failed().
        $run->refuseWorkflow('a Laravel job cannot use durable steps; write a handler for Ackline\Worker instead');
        $job = new AcklineJob($this->acklineQueue->getContainer(), $connection, $run);
        $failure = $run->attempt > 1 ? $this->notedFailure($run) : null;
        if ($failure !== null) {
            throw new PermanentFailure($failure);
        }
        $verdict = $job->verdict($this->processWithAlarm($job));
        if ($verdict !== null) {
            throw $verdict;
        }
    }

    /**
     * Laravel calls this after a timeout, when it may have failed the job. An answer to the worker would not do,
     * because the worker retries any failure that comes after its own timeout, and failed() would run again.
     *
     * @mago-expect analysis:incompatible-parameter-count $rest is optional, and is for later versions of Laravel.
     */
    public function kill($status = 0, ...$rest): never
    {
        $job = $this->acklineJob;
        try {
            if ($job !== null) {
                $reason = "{$job->resolveName()} has timed out";
                file_put_contents('php://stderr', "$reason\n");
                if ($job->hasFailed()) {
                    $this->acklineQueue->noteFailure($job->ackline, $reason);
                }
            }
        } finally {
            parent::kill($status, ...$rest);
        }
    }

    /** The alarm also comes before the worker's own timeout, so that Laravel sees every timeout. */
    protected function timeoutForJob($job, WorkerOptions $options): int
    {
        /** @var AcklineJob $job */
        $left = (int) max(1, min($job->ackline->secondsLeft(), 2 ** 31 - 1));
        $timeout = (int) parent::timeoutForJob($job, $options);
        return $timeout > 0 ? min($timeout, $left) : $left;
    }

    private function wasToldToRestart(): bool
    {
        if (hrtime(true) < $this->nextRestartCheck) {
            return false;
        }
        try {
            return $this->queueShouldRestart($this->restartAtStart);
        } catch (Throwable $error) {
            // The job may not need the cache, and must not lose a try to it.
            file_put_contents('php://stderr', "Cannot check for queue:restart: {$error->getMessage()}\n");
            return false;
        } finally {
            $this->nextRestartCheck = hrtime(true) + self::RESTART_CHECK_NANOSECONDS;
        }
    }

    private function notedFailure(Job $run): ?string
    {
        try {
            return $this->acklineQueue->takeFailureNote($run);
        } catch (Throwable $error) {
            // The job has not run, so this must not cost it a try.
            throw new Snooze(self::PAUSE_SECONDS, "Laravel cannot reach Redis: {$error->getMessage()}");
        }
    }

    private function processWithAlarm(AcklineJob $job): ?Throwable
    {
        $this->acklineJob = $job;
        $hasAlarm = $this->supportsAsyncSignals();
        if ($hasAlarm) {
            pcntl_async_signals(true);
            $this->registerTimeoutHandler($job, $this->acklineOptions);
        }
        try {
            $this->process($job->getConnectionName(), $job, $this->acklineOptions);
            return null;
        } catch (Throwable $error) {
            $this->reportSafely($error);
            // queue:work exits here, to get new connections.
            if ($this->causedByLostConnection($error)) {
                $job->ackline->retireProcess();
            }
            return $error;
        } finally {
            if ($hasAlarm) {
                $this->resetTimeoutHandler();
            }
            $this->acklineJob = null;
        }
    }

    private function reportSafely(Throwable $error): void
    {
        try {
            $this->exceptions->report($error);
        } catch (Throwable $unreported) {
            // A broken log must not change what Laravel has decided about the job.
            file_put_contents('php://stderr', "Cannot report the job's exception: {$unreported->getMessage()}\n");
        }
    }
}
