<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Ackline\Worker;
use Illuminate\Console\Command;
use Illuminate\Contracts\Cache\Repository;
use Illuminate\Contracts\Events\Dispatcher;
use Illuminate\Foundation\Application;
use Illuminate\Queue\Events\JobFailed;
use Illuminate\Queue\Failed\FailedJobProviderInterface;
use Illuminate\Queue\QueueManager;
use Illuminate\Queue\Worker as LaravelWorker;
use Illuminate\Queue\WorkerOptions;

/** @internal */
final class WorkCommand extends Command
{
    public const USAGE = 'Start a worker with: ackline worker --queue default --pool -- php artisan ackline:work';

    /** @var string */
    protected $signature = 'ackline:work
        {connection=ackline : The name of the queue connection}
        {--tries=1 : How often to try a job that does not say so itself, or 0 for no limit}
        {--backoff=0 : Seconds before a retry, for a job that does not say so itself, such as 5 or 5,60}
        {--timeout=60 : Seconds that a job may run, if it does not say so itself}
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

        /** @var Dispatcher $events */
        $events = $this->laravel->make('events');
        $events->listen(JobFailed::class, $this->storeFailedJob(...));
        /** @var Repository $cache */
        $cache = $this->laravel->make('cache.store');
        /** @var LaravelWorker $worker */
        $worker = $this->laravel->make('queue.worker');
        /** @var AcklineQueue $queue */
        $runner = new JobRunner($app, $worker, $options = $this->workerOptions(), $queue, $events, $cache);
        (new Worker())->fallback($runner)->run();
        return (int) $worker->stop(LaravelWorker::EXIT_SUCCESS, $options);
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

    private function storeFailedJob(JobFailed $event): void
    {
        /** @var FailedJobProviderInterface $failer */
        $failer = $this->laravel->make('queue.failer');
        $failer->log($event->connectionName, $event->job->getQueue(), $event->job->getRawBody(), $event->exception);
    }
}
