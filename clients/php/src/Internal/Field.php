<?php

declare(strict_types=1);

namespace Ackline\Internal;

use InvalidArgumentException;

/**
 * Checks values by the worker's rules, so that a mistake is an exception here and not a dead job there.
 *
 * @internal
 */
final class Field
{
    public const MAX_TAGS = 10;

    private const LONGEST_SECONDS = 100 * 365 * 86400;

    public static function queue(string $queue): string
    {
        if (preg_match('/^[A-Za-z0-9_.-]{1,128}$/D', $queue) !== 1) {
            throw new InvalidArgumentException("the queue \"$queue\" must be named with 1 to 128 of A-Z a-z 0-9 _ . -");
        }
        return $queue;
    }

    public static function isName(string $value): bool
    {
        return strlen($value) <= 256 && preg_match('/^\P{Cc}+$/uD', $value) === 1;
    }

    /** @return ($value is string ? string : null) */
    public static function name(string $option, ?string $value): ?string
    {
        if ($value !== null && !self::isName($value)) {
            throw new InvalidArgumentException("$option must be 1 to 256 bytes of UTF-8 without control characters");
        }
        return $value;
    }

    public static function id(?string $id): ?string
    {
        if ($id !== null && preg_match('/^\d{13}-\d+$/D', $id) === 1) {
            throw new InvalidArgumentException('id must not look like a stream entry id');
        }
        return self::name('id', $id);
    }

    /**
     * @param array<array-key, mixed> $given
     * @return list<string> Each tag once, without the spaces around it, which the worker ignores.
     */
    public static function tags(array $given): array
    {
        $tags = array_values(array_unique(array_map(self::tag(...), $given)));
        $count = count($tags);
        if ($count > self::MAX_TAGS) {
            throw new InvalidArgumentException('a job can have at most ' . self::MAX_TAGS . " tags, not $count");
        }
        return $tags;
    }

    private static function tag(mixed $tag): string
    {
        if (!is_string($tag)) {
            throw new InvalidArgumentException('a tag must be a string, not ' . get_debug_type($tag));
        }
        if (str_contains($tag, ',')) {
            throw new InvalidArgumentException('a tag cannot hold a comma');
        }
        return self::name('a tag', trim($tag, ' '));
    }

    public static function isText(string $value): bool
    {
        return preg_match('//u', $value) === 1;
    }

    public static function count(string $option, int $count): int
    {
        if ($count < 1 || $count > 0xFFFFFFFF) {
            throw new InvalidArgumentException("$option must be from 1 to 4294967295");
        }
        return $count;
    }

    public static function priority(mixed $value): int
    {
        $value ??= 0;
        if ((is_int($value) || is_float($value)) && abs($value) <= 100 && floor($value) === (float) $value) {
            return (int) $value;
        }
        $shown = match (true) {
            is_string($value) => "\"$value\"",
            is_scalar($value) => var_export($value, true),
            default => get_debug_type($value),
        };
        throw new InvalidArgumentException("priority must be a whole number from -100 to 100, not $shown");
    }

    /** A time in the past means now. */
    public static function delay(string $option, float $seconds): string
    {
        if (!is_finite($seconds) || $seconds > self::LONGEST_SECONDS) {
            throw new InvalidArgumentException("$option must be a number of seconds, and at most 100 years");
        }
        return (int) round(max($seconds, 0) * 1000) . 'ms';
    }

    /** A duration that may be 0. */
    public static function span(string $option, float $seconds): string
    {
        if ($seconds < 0) {
            throw new InvalidArgumentException("$option must not be negative");
        }
        return self::delay($option, $seconds);
    }

    public static function timeout(float $seconds): string
    {
        return $seconds === INF ? 'none' : self::limit('timeout', $seconds);
    }

    public static function limit(string $option, float $seconds): string
    {
        if ($seconds < 0.001) {
            throw new InvalidArgumentException("$option must be at least 0.001 seconds");
        }
        return self::delay($option, $seconds);
    }
}
