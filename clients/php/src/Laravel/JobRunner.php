<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Ackline\Internal\Hold;
use Ackline\Job;
use Ackline\PermanentFailure;
use Ackline\Snooze;
use Illuminate\Contracts\Cache\Repository;
use Illuminate\Contracts\Debug\ExceptionHandler;
use Illuminate\Contracts\Events\Dispatcher;
use Illuminate\Database\DetectsLostConnections;
use Illuminate\Foundation\Application;
use Illuminate\Queue\Events\JobProcessing;
use Illuminate\Queue\Worker;
use Illuminate\Queue\WorkerOptions;
use Throwable;

/**
 * One turn of queue:work's loop. Laravel's own worker runs the job, and so decides about tries, backoff, events and
 * failed(). Only its public methods are used, since the others change within a major version.
 *
 * @internal
 */
final class JobRunner
{
    use DetectsLostConnections;

    private const PAUSE_SECONDS = 3;
    private const FOREIGN_JOB_SECONDS = 60;

    /** A process looks for queue:restart more often after a job than before one, so a busy one finds it there. */
    private const RESTART_SECONDS_AFTER_JOB = 0.5;
    private const RESTART_SECONDS_BEFORE_JOB = 1.0;

    private readonly Scope $scope;
    private readonly RestartSignal $restart;
    private readonly Alarm $alarm;

    public function __construct(
        private readonly Application $app,
        private readonly Worker $laravel,
        private readonly WorkerOptions $options,
        private readonly AcklineQueue $queue,
        private readonly Loop $loop,
        Dispatcher $events,
        Repository $cache,
    ) {
        $laravel->setCache($cache);
        $this->scope = new Scope($app);
        $this->restart = new RestartSignal($cache);
        $this->alarm = new Alarm($app, $options, $events, $cache, $loop);
        // This comes after the application's own listeners, which may choose a tenant's cache.
        $events->listen(JobProcessing::class, static function (JobProcessing $event): void {
            if ($event->job instanceof AcklineJob) {
                $event->job->overlapLocks->release();
            }
        });
    }

    public function run(mixed $payload, Job $run): void
    {
        try {
            $job = $this->prepare($payload, $run);
        } catch (Throwable $error) {
            // The job has not run, so this must not cost it a try.
            throw new Snooze(self::PAUSE_SECONDS, "Laravel is not ready for the job: {$error->getMessage()}");
        }
        if ($job instanceof Throwable) {
            throw $job;
        }
        // Laravel would catch Suspended, count it as a failure and perhaps call failed().
        $run->refuseWorkflow('a Laravel job cannot use durable steps; write a handler for Ackline\Worker instead');
        $verdict = $job->verdict($this->process($job));
        if ($this->restart->hasCome(self::RESTART_SECONDS_AFTER_JOB)) {
            $this->retire($run, 'restart_signal');
        } elseif ($this->laravel->shouldQuit) {
            $this->retire($run, 'interrupted');
        }
        if ($verdict !== null) {
            throw $verdict;
        }
    }

    public function idle(): void
    {
        try {
            $this->scope->reset();
            $this->loop->idle();
        } catch (Throwable $error) {
            $this->report($error);
        }
    }

    /** Readies the application, and returns the job, or else the answer to the worker if it must not run now. */
    private function prepare(mixed $payload, Job $run): AcklineJob|Snooze|PermanentFailure
    {
        $this->scope->reset();
        $foreign = $this->refusalOfForeignJob($run);
        if ($foreign !== null) {
            return $foreign;
        }
        if (!is_array($payload) || !is_string($payload['job'] ?? null)) {
            return new PermanentFailure('the payload is not that of a Laravel job');
        }
        // A process that was idle during a deploy must not run the job with old code.
        if ($this->restart->hasCome(self::RESTART_SECONDS_BEFORE_JOB)) {
            $this->retire($run, 'restart_signal');
            return new Hold(0, 'its process is replaced after queue:restart');
        }
        $hold = $this->loop->hold($run->queue);
        if ($hold !== null) {
            return new Hold(self::PAUSE_SECONDS, $hold, throttle: true);
        }
        $job = new AcklineJob($this->app, $this->queue->getConnectionName(), $run);
        $failure = $job->notes->failure();
        if ($failure !== null) {
            $job->overlapLocks->release();
            return new PermanentFailure($failure);
        }
        $this->loop->popped($job);
        return $job;
    }

    private function retire(Job $run, string $reason): void
    {
        $this->loop->stopReason = $reason;
        $run->retireProcess();
    }

    /** Such a job is snoozed, since it is not for this application to use its tries or to end it. */
    private function refusalOfForeignJob(Job $run): Snooze|PermanentFailure|null
    {
        $claims = $this->queue->claims;
        $sender = $run->meta[Claims::FIELD] ?? null;
        try {
            $isOwn = $sender === $claims->identity
                || in_array($sender ?? $claims->identity, $claims->owners($run->queue, $sender), true);
        } catch (QueueClaimed $refusal) {
            // The next process will not start, so this worker stops taking the queue's jobs.
            $run->retireProcess();
            return new Snooze(0, $refusal->getMessage());
        }
        if ($isOwn) {
            return null;
        }
        $reason = "the job is from the Laravel application \"$sender\", and this one is \"$claims->identity\". "
            . "Give that one its own ACKLINE_PREFIX, or have it run: php artisan ackline:claim $run->queue --share";
        $run->log($reason, 'error');
        // One that has ended already, for example by a cancel, would otherwise stay for ever.
        return $run->ended === null ? new Snooze(self::FOREIGN_JOB_SECONDS, $reason) : new PermanentFailure($reason);
    }

    private function process(AcklineJob $job): ?Throwable
    {
        $connection = $job->getConnectionName();
        try {
            $this->setCurrentJob($job);
            $this->alarm->during($job, fn () => $this->laravel->process($connection, $job, $this->options));
            return null;
        } catch (Throwable $error) {
            if (WorkerSwitch::isOn('reportJobExceptions')) {
                $this->report($error);
            }
            // queue:work exits here, to get new connections.
            if (WorkerSwitch::isOn('stopOnLostConnection') && $this->causedByLostConnection($error)) {
                $this->retire($job->ackline, 'lost_connection');
            }
            // A listener has thrown before Laravel could hear of the end, and there is no later run.
            if ($job->ackline->ended !== null && !$job->isDeleted()) {
                rescue($job->fire(...));
            }
            if ($job->hasFailed() && ($job->ackline->ended['cause'] ?? null) === 'timeout') {
                rescue(fn () => $this->alarm->announce($job));
            }
            return $error;
        } finally {
            $this->setCurrentJob(null);
        }
    }

    private function setCurrentJob(?AcklineJob $job): void
    {
        if (property_exists($this->laravel, 'currentJob')) {
            $this->laravel->currentJob = $job;
        }
    }

    private function report(Throwable $error): void
    {
        try {
            $this->app->make(ExceptionHandler::class)->report($error);
        } catch (Throwable $unreported) {
            // A broken log must not change what Laravel has decided about the job.
            file_put_contents('php://stderr', "Cannot report an exception: {$unreported->getMessage()}\n");
        }
    }
}
