<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Illuminate\Contracts\Events\Dispatcher;
use Illuminate\Foundation\Application;
use Illuminate\Queue\Events\JobPopped;
use Illuminate\Queue\Events\JobPopping;
use Illuminate\Queue\Events\Looping;
use Illuminate\Queue\Events\WorkerIdle;
use Illuminate\Queue\Events\WorkerQueuePaused;
use Illuminate\Queue\Events\WorkerQueueResumed;
use Illuminate\Queue\Events\WorkerStarting;
use Illuminate\Queue\QueueManager;
use Illuminate\Queue\Worker;
use Illuminate\Queue\WorkerOptions;
use Illuminate\Queue\WorkerStopReason;
use Throwable;

/**
 * What queue:work does around its jobs: it raises events, and looks for reasons to take no job.
 * An event that this version of Laravel does not have is left out.
 *
 * @internal
 */
final class Loop
{
    /** The value of a WorkerStopReason, for when the process stops. */
    public string $stopReason = 'interrupted';

    /** @var array<string, bool> What was last known of each queue. */
    private array $paused = [];

    /** @param list<string> $queues */
    public function __construct(
        private readonly Application $app,
        private readonly Dispatcher $events,
        private readonly Worker $laravel,
        private readonly WorkerOptions $options,
        private readonly string $connection,
        private readonly array $queues,
    ) {
    }

    public function start(): void
    {
        $this->raise(WorkerStarting::class, $this->connection, $this->queueNames(), $this->options);
    }

    /** Why no job of this queue may start now. */
    public function hold(string $queue): ?string
    {
        return $this->holdOfAll($queue) ?? ($this->isPaused($queue) ? 'Laravel has paused the queue' : null);
    }

    public function popped(AcklineJob $job): void
    {
        $this->raise(JobPopped::class, $this->connection, $job);
    }

    public function idle(): void
    {
        if ($this->holdOfAll($this->queueNames()) === null) {
            array_map($this->isPaused(...), $this->queues);
            $this->raise(WorkerIdle::class, $this->connection, $this->queueNames(), $this->options);
        }
    }

    public function stop(): int
    {
        $reason = self::reason($this->stopReason);
        return (int) $this->laravel
            ->stop(Worker::EXIT_SUCCESS, $this->options, $reason, $this->connection, $this->queueNames());
    }

    public function killAfterTimeout(): void
    {
        $reason = self::reason('timed_out');
        $this->laravel->kill(Worker::EXIT_ERROR, $this->options, $reason, $this->connection, $this->queueNames());
    }

    private function holdOfAll(string $queue): ?string
    {
        if (!$this->options->force && $this->app->isDownForMaintenance()) {
            return 'the application is down for maintenance';
        }
        if ($this->events->until(new Looping($this->connection, $queue, $this->options)) === false) {
            return 'a listener for Looping has paused the application';
        }
        $this->raise(JobPopping::class, $this->connection, $queue);
        return null;
    }

    /** This asks Laravel, so it covers queue:pause, its option --all and Queue::pauseFor(). */
    private function isPaused(string $queue): bool
    {
        if (!method_exists(QueueManager::class, 'isPaused') || !WorkerSwitch::isOn('pausable')) {
            return false;
        }
        $wasPaused = $this->paused[$queue] ?? false;
        /** @var QueueManager $manager */
        $manager = $this->laravel->getManager();
        try {
            $isPaused = $this->paused[$queue] = $manager->isPaused($this->connection, $queue);
        } catch (Throwable $error) {
            // The job may not need the cache.
            file_put_contents('php://stderr', "Cannot check for queue:pause: {$error->getMessage()}\n");
            return $wasPaused;
        }
        if ($isPaused !== $wasPaused) {
            $this->raise($isPaused ? WorkerQueuePaused::class : WorkerQueueResumed::class, $this->connection, $queue);
        }
        return $isPaused;
    }

    private function raise(string $event, mixed ...$arguments): void
    {
        if (class_exists($event)) {
            // @mago-expect analysis:unknown-class-instantiation
            $this->events->dispatch(new $event(...$arguments));
        }
    }

    private function queueNames(): string
    {
        return implode(',', $this->queues);
    }

    private static function reason(string $value): ?WorkerStopReason
    {
        return enum_exists(WorkerStopReason::class) ? WorkerStopReason::tryFrom($value) : null;
    }
}
