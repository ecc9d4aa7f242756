<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Ackline\Worker;
use Illuminate\Console\Command;
use Illuminate\Contracts\Cache\Repository;
use Illuminate\Contracts\Events\Dispatcher;
use Illuminate\Foundation\Application;
use Illuminate\Queue\CallQueuedHandler;
use Illuminate\Queue\Events\JobFailed;
use Illuminate\Queue\QueueManager;
use Illuminate\Queue\Worker as LaravelWorker;
use Illuminate\Queue\WorkerOptions;

/** @internal */
final class WorkCommand extends Command
{
    public const USAGE = 'Start a worker with: ackline worker --queue default --pool -- php artisan ackline:work';

    /** The longest that there is. Releases and pauses are snoozes, and Laravel has no limit on those. */
    private const MAX_SNOOZE_SECONDS = 100 * 365 * 86400;

    /** @var string */
    protected $signature = 'ackline:work
        {connection=ackline : The name of the queue connection}
        {--tries=1 : How often to try a job that does not say so itself, or 0 for no limit}
        {--backoff=0 : Seconds before a retry, for a job that does not say so itself, such as 5 or 5,60}
        {--timeout=60 : Seconds that a job may run, if it does not say so itself, or 0 for no limit}
        {--force : Run jobs even in maintenance mode}';

    /** @var string */
    protected $description = 'Run jobs for "ackline worker --pool", which starts this command';

    public function handle(): int
    {
        /** @var QueueManager $manager */
        $manager = $this->laravel->make('queue');
        /** @var string $connection */
        $connection = $this->argument('connection');
        $queue = $manager->connection($connection);
        /** @var Application $app */
        $app = $this->laravel;
        $problem = match (true) {
            preg_match('/^\d+$/D', $this->text('tries')) !== 1 => '--tries must be a whole number.',
            preg_match('/^\d+$/D', $this->text('timeout')) !== 1 => '--timeout must be a whole number.',
            preg_match('/^\d+(,\d+)*$/D', $this->text('backoff')) !== 1
                => '--backoff must be whole numbers, separated by commas.',
            !$queue instanceof AcklineQueue => 'That queue connection does not use the driver "ackline".',
            !getenv('ACKLINE_SOCKET') => 'ACKLINE_SOCKET is not set. ' . self::USAGE,
            default => (new StartChecks($app, $queue))->problem(),
        };
        if ($problem !== null) {
            $this->error($problem);
            return 1;
        }

        /** @var AcklineQueue $queue */
        return $this->work($app, $queue);
    }

    private function work(Application $app, AcklineQueue $queue): int
    {
        /** @var Dispatcher $events */
        $events = $app->make('events');
        $events->listen(JobFailed::class, (new FailedJobs($app))(...));
        /** @var Repository $cache */
        $cache = $app->make('cache.store');
        /** @var LaravelWorker $worker */
        $worker = $app->make('queue.worker');
        if ($app->bound(CallQueuedHandler::class)) {
            $this->warn('The application has its own CallQueuedHandler, so the WithoutOverlapping lock of a job that '
                . 'is killed is not released. Give such locks an expireAfter().');
        }
        $options = $this->workerOptions();
        $loop = new Loop($app, $events, $worker, $options, $queue->getConnectionName(), StartChecks::queues());
        $runner = new JobRunner($app, $worker, $options, $queue, $loop, $events, $cache);
        $loop->start();
        Worker::forFramework($runner->run(...), [
            'timeout' => Entries::timeout($options->timeout),
            'maxAttempts' => Entries::maxAttempts($options->maxTries),
            'maxSnooze' => self::MAX_SNOOZE_SECONDS,
            'finalRun' => true,
        ], $runner->idle(...))->run();
        return $loop->stop();
    }

    private function workerOptions(): WorkerOptions
    {
        return new WorkerOptions(
            // @mago-expect analysis:invalid-argument Laravel documents an int, but splits this at its commas.
            backoff: $this->text('backoff'),
            timeout: (int) $this->option('timeout'),
            maxTries: (int) $this->option('tries'),
            force: (bool) $this->option('force'),
        );
    }

    private function text(string $option): string
    {
        /** @var string|int|null $value */
        $value = $this->option($option);
        return (string) $value;
    }
}
