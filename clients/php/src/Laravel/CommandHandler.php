<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Ackline\Cancelled;
use Illuminate\Bus\BatchRepository;
use Illuminate\Contracts\Queue\Interruptible;
use Illuminate\Database\Eloquent\ModelNotFoundException;
use Illuminate\Queue\CallQueuedHandler;

/**
 * Laravel's class that calls a job object. Only it can read one from a payload and name its unique lock, in the way of
 * each version, and only it sees the moment at which a job has passed its middleware.
 *
 * @internal
 */
final class CommandHandler extends CallQueuedHandler
{
    /** @var array<string, true> */
    private static array $warnedOf = [];

    /** Releases the unique lock of a job that could not be dispatched. */
    public function releaseUniqueLock(object $command): void
    {
        // Where Laravel records the owner, a job without one was pushed without taking the lock.
        if (($command->uniqueLockOwner ?? null) !== '') {
            $this->ensureUniqueJobLockIsReleased($command);
        }
    }

    /**
     * Does for a cancelled job what Laravel's failed() leaves out.
     *
     * @param array<array-key, mixed> $data
     * @return bool Whether the job can still be read, so that failed() can be called.
     */
    public function prepareCancel(AcklineJob $job, array $data, Cancelled $cancelled): bool
    {
        try {
            $command = $this->getCommand($data);
        } catch (ModelNotFoundException) {
            $this->cancelWithoutModels($job, $data, $cancelled);
            return false;
        }
        // failed() takes the lock of a ShouldBeUniqueUntilProcessing to be gone, but this job may never have started.
        // After a start, a lock without a known owner could be that of a later job.
        $isOwnLock = $job->attempts() === 1 || ($command->uniqueLockOwner ?? '') !== '';
        if (is_object($command) && $isOwnLock && FinalRun::isUniqueUntilProcessing($command)) {
            $this->releaseUniqueLock($command);
        }
        return true;
    }

    protected function resolveHandler($job, $command): mixed
    {
        if ($job instanceof AcklineJob && is_object($command)) {
            $job->overlapLocks->noteHeld($command);
            self::warnIfInterruptible($job, $command);
        }
        return parent::resolveHandler($job, $command);
    }

    /**
     * Newer versions of Laravel name the lock and the batch outside the job object too.
     *
     * @param array<array-key, mixed> $data
     */
    private function cancelWithoutModels(AcklineJob $job, array $data, Cancelled $cancelled): void
    {
        $job->ackline->log('The cancelled job has a model that is gone, so its failed() cannot be called', 'warn');
        if (method_exists($this, 'ensureUniqueJobLockIsReleasedViaContext')) {
            $this->ensureUniqueJobLockIsReleasedViaContext();
        }
        $batch = $data['batchId'] ?? null;
        if (is_string($batch)) {
            $this->container->make(BatchRepository::class)->find($batch)
                ?->recordFailedJob((string) $job->uuid(), $cancelled);
        }
    }

    private static function warnIfInterruptible(AcklineJob $job, object $command): void
    {
        if ($command instanceof Interruptible && !isset(self::$warnedOf[$command::class])) {
            self::$warnedOf[$command::class] = true;
            $job->ackline->log(
                $command::class . '::interrupted() is not called, since the worker sends no signal when it stops. '
                . 'Have the job check $this->job->ackline->cancelReason() instead.',
                'warn',
            );
        }
    }
}
