<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Ackline\Internal\Field;
use ReflectionMethod;

/**
 * Reads a job's priority as Laravel reads its backoff: from a public property, or else from a method.
 *
 * @internal
 */
final class JobPriority
{
    /** Its name in Laravel's payload. */
    public const MEMBER = 'acklinePriority';

    public static function of(object $job): int
    {
        return Field::priority(get_object_vars($job)['priority'] ?? self::fromMethod($job));
    }

    private static function fromMethod(object $job): mixed
    {
        $method = method_exists($job, 'priority') ? new ReflectionMethod($job, 'priority') : null;
        // One with a parameter is a setter.
        return $method !== null && $method->isPublic() && $method->getNumberOfParameters() === 0
            ? $method->invoke($job)
            : null;
    }
}
