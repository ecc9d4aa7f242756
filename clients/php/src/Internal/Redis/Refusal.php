<?php

declare(strict_types=1);

namespace Ackline\Internal\Redis;

use Throwable;

/**
 * Tells a command that Redis has refused from one whose fate is unknown, as after a lost connection.
 *
 * @internal
 */
final class Refusal
{
    private const CODES = 'ERR|WRONGTYPE|OOM|NOPERM|NOAUTH|READONLY|MISCONF|LOADING|NOREPLICAS|BUSY|MASTERDOWN';

    /** Redis's code for the error, such as "OOM". phpredis has one class for all errors, so only the text tells. */
    public static function code(Throwable $error): ?string
    {
        return preg_match('/^(' . self::CODES . ') /', $error->getMessage(), $match) === 1 ? $match[1] : null;
    }
}
