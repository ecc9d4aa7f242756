<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Illuminate\Queue\Worker;
use ReflectionClass;

/**
 * The public static switches with which an application can change what queue:work does.
 *
 * @internal
 */
final class WorkerSwitch
{
    /** Older versions of Laravel have no such switch, and behave as if it were on. */
    public static function isOn(string $name): bool
    {
        return (new ReflectionClass(Worker::class))->getStaticPropertyValue($name, true) !== false;
    }
}
