<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Illuminate\Contracts\Queue\ShouldBeUnique;
use Illuminate\Contracts\Queue\ShouldBeUniqueUntilProcessing;
use Illuminate\Events\CallQueuedListener;

/**
 * Says which jobs have to hear that they are cancelled. The others end at once, without waiting for a worker.
 *
 * @internal
 */
final class FinalRun
{
    /** Its name in Laravel's payload. */
    public const MEMBER = 'acklineFinalRun';

    /** @return 'clear'|'cancel'|null The value of the field ackline.final_run. */
    public static function of(object $job): ?string
    {
        $properties = get_object_vars($job);
        return match (true) {
            // These hold something from their dispatch on.
            self::isUnique($job) => 'clear',
            isset($properties['batchId']) => 'clear',
            method_exists($job, 'failed'), ($properties['chainCatchCallbacks'] ?? []) !== [] => 'cancel',
            // A middleware may hold a lock when the job is killed.
            method_exists($job, 'middleware'), ($properties['middleware'] ?? []) !== [] => 'cancel',
            default => null,
        };
    }

    public static function isUnique(object $job): bool
    {
        return $job instanceof ShouldBeUnique || self::listenerSays($job, 'shouldBeUnique');
    }

    public static function isUniqueUntilProcessing(object $job): bool
    {
        return $job instanceof ShouldBeUniqueUntilProcessing
            || self::listenerSays($job, 'shouldBeUniqueUntilProcessing');
    }

    private static function listenerSays(object $job, string $property): bool
    {
        return $job instanceof CallQueuedListener && (get_object_vars($job)[$property] ?? false) === true;
    }
}
