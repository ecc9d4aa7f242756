<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Ackline\Job;
use Ackline\PermanentFailure;
use Ackline\Snooze;
use Illuminate\Contracts\Cache\Repository;
use Illuminate\Contracts\Debug\ExceptionHandler;
use Illuminate\Contracts\Events\Dispatcher;
use Illuminate\Database\DetectsLostConnections;
use Illuminate\Foundation\Application;
use Illuminate\Queue\Events\Looping;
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

    private readonly Scope $scope;
    private readonly RestartSignal $restart;
    private readonly FailureNotes $notes;
    private readonly Alarm $alarm;

    public function __construct(
        private readonly Application $app,
        private readonly Worker $laravel,
        private readonly WorkerOptions $options,
        private readonly AcklineQueue $queue,
        private readonly Dispatcher $events,
        Repository $cache,
    ) {
        $laravel->setCache($cache);
        $this->scope = new Scope($app);
        $this->restart = new RestartSignal($cache);
        $this->notes = new FailureNotes($queue->redis, $queue->prefix);
        $this->alarm = new Alarm($laravel, $options, $events, $cache, $this->notes);
    }

    public function __invoke(mixed $payload, Job $run): void
    {
        try {
            $obstacle = $this->obstacle($payload, $run);
        } catch (Throwable $error) {
            // The job has not run, so this must not cost it a try.
            $obstacle = new Snooze(self::PAUSE_SECONDS, "Laravel is not ready for the job: {$error->getMessage()}");
        }
        if ($obstacle !== null) {
            throw $obstacle;
        }
        // Laravel would catch Suspended, count it as a failure and perhaps call failed().
        $run->refuseWorkflow('a Laravel job cannot use durable steps; write a handler for Ackline\Worker instead');
        $job = new AcklineJob($this->app, $this->queue->getConnectionName(), $run);
        $verdict = $job->verdict($this->process($job));
        if ($verdict !== null) {
            throw $verdict;
        }
    }

    /** Readies the application for the job, and returns the answer to the worker if the job must not run now. */
    private function obstacle(mixed $payload, Job $run): Snooze|PermanentFailure|null
    {
        $this->scope->reset();
        $foreign = $this->refusalOfForeignJob($run);
        if ($foreign !== null) {
            return $foreign;
        }
        if (!is_array($payload) || !is_string($payload['job'] ?? null)) {
            return new PermanentFailure('the payload is not that of a Laravel job');
        }
        // This comes before the job, so that a process that was idle during a deploy does not run it with old code.
        if ($this->restart->hasCome()) {
            $run->retireProcess();
            return new Snooze(0, 'its process is replaced after queue:restart');
        }
        if ($this->isPaused($run->queue)) {
            return new Snooze(self::PAUSE_SECONDS, 'the application is paused or down for maintenance', throttle: true);
        }
        $failure = $run->attempt > 1 ? $this->notes->take($run) : null;
        return $failure === null ? null : new PermanentFailure($failure);
    }

    /** Such a job is only ever snoozed, since it is not for this application to use its tries or to end it. */
    private function refusalOfForeignJob(Job $run): ?Snooze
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
        return new Snooze(self::FOREIGN_JOB_SECONDS, $reason);
    }

    private function isPaused(string $queue): bool
    {
        return (!$this->options->force && $this->app->isDownForMaintenance())
            || $this->events->until(new Looping($this->queue->getConnectionName(), $queue, $this->options)) === false;
    }

    private function process(AcklineJob $job): ?Throwable
    {
        $connection = $job->getConnectionName();
        try {
            $this->alarm->during($job, fn () => $this->laravel->process($connection, $job, $this->options));
            return null;
        } catch (Throwable $error) {
            if (WorkerSwitch::isOn('reportJobExceptions')) {
                $this->report($error);
            }
            // queue:work exits here, to get new connections.
            if (WorkerSwitch::isOn('stopOnLostConnection') && $this->causedByLostConnection($error)) {
                $job->ackline->retireProcess();
            }
            return $error;
        }
    }

    private function report(Throwable $error): void
    {
        try {
            $this->app->make(ExceptionHandler::class)->report($error);
        } catch (Throwable $unreported) {
            // A broken log must not change what Laravel has decided about the job.
            file_put_contents('php://stderr', "Cannot report the job's exception: {$unreported->getMessage()}\n");
        }
    }
}
