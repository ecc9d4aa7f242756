<?php

declare(strict_types=1);

namespace Ackline\Internal\Api;

use DateTimeImmutable;

/** @internal */
final class Time
{
    public static function orNull(?string $text): ?DateTimeImmutable
    {
        return $text === null ? null : new DateTimeImmutable($text);
    }
}
