<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Illuminate\Contracts\Container\Container;
use Illuminate\Queue\Events\JobFailed;
use Illuminate\Queue\Failed\DatabaseFailedJobProvider;
use Illuminate\Queue\Failed\FailedJobProviderInterface;

/**
 * Stores failed jobs, as queue:work does.
 *
 * @internal
 */
final class FailedJobs
{
    private const WAIT_NANOSECONDS = 5_000_000_000;
    /** queue:retry is done with a job that is older than this, even if the clocks differ. */
    private const RECENT_SECONDS = 60;

    public function __construct(private readonly Container $container)
    {
    }

    public function __invoke(JobFailed $event): void
    {
        /** @var FailedJobProviderInterface $failer */
        $failer = $this->container->make('queue.failer');
        try {
            // That provider numbers its rows, so a job's second row is none of queue:retry's business.
            if ($event->job instanceof AcklineJob && !$failer instanceof DatabaseFailedJobProvider) {
                self::makeRoom($failer, $event->job);
            }
        } finally {
            $failer->log($event->connectionName, $event->job->getQueue(), $event->job->getRawBody(), $event->exception);
        }
    }

    /**
     * queue:retry first pushes a job and then deletes the row with its uuid, and the job can fail again in between.
     * A new row would be refused or deleted, so this waits for the old one to go. If nothing removes that, as after
     * `ackline dead retry`, the new row takes its place.
     */
    private static function makeRoom(FailedJobProviderInterface $failer, AcklineJob $job): void
    {
        $uuid = $job->uuid();
        // The entry's id starts with the time of its push, in milliseconds.
        $isRecent = time() - intdiv((int) $job->ackline->entryId, 1000) < self::RECENT_SECONDS;
        $deadline = hrtime(true) + ($isRecent ? self::WAIT_NANOSECONDS : 0);
        $pause = 1000;
        while ($uuid !== null && ($failer->find($uuid)->id ?? null) === $uuid) {
            if (hrtime(true) >= $deadline) {
                $failer->forget($uuid);
                return;
            }
            usleep($pause = min($pause * 2, 200_000));
        }
    }
}
