<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Illuminate\Queue\MaxAttemptsExceededException;
use Illuminate\Queue\TimeoutExceededException;

/**
 * The exceptions that failed() gets, in each version of Laravel, when the job itself has thrown none.
 *
 * @internal
 */
final class Deaths
{
    public static function timeout(AcklineJob $job): MaxAttemptsExceededException
    {
        $message = "{$job->resolveName()} has timed out.";
        return self::about($job, class_exists(TimeoutExceededException::class)
            ? new TimeoutExceededException($message)
            : new MaxAttemptsExceededException($message));
    }

    public static function cutOff(AcklineJob $job): MaxAttemptsExceededException
    {
        $error = $job->ackline->ended['error'] ?? '';
        $message = "{$job->resolveName()} has been attempted too many times. Its last run was cut off: $error";
        return self::about($job, new MaxAttemptsExceededException($message));
    }

    private static function about(AcklineJob $job, MaxAttemptsExceededException $error): MaxAttemptsExceededException
    {
        if (property_exists($error, 'job')) {
            $error->job = $job;
        }
        return $error;
    }
}
