<?php

declare(strict_types=1);

namespace Ackline\Internal\Values;

use DateTime;
use DateTimeImmutable;
use DateTimeInterface;
use DateTimeZone;
use Exception;

/**
 * Dates as RFC 3339 strings. A zone with a name follows in brackets, as in RFC 9557, since an offset alone would give
 * other results across a change to summer time.
 *
 * @internal
 */
final class Dates
{
    private const FORM = '/^(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(Z|[+-]\d\d:\d\d))(?:\[([\w\/+:-]+)\])?$/D';

    public static function encode(DateTimeInterface $date): string
    {
        $zone = $date->format('e');
        return $date->format('Y-m-d\TH:i:s.u') . match (true) {
            $zone === 'UTC' || $zone === 'Z' => 'Z',
            $zone[0] === '+' || $zone[0] === '-' => $zone,
            default => $date->format('P') . "[$zone]",
        };
    }

    /**
     * @param string $class DateTimeInterface, or a subtype of it.
     * @throws Mismatch
     */
    public static function decode(string $text, string $class): DateTimeInterface
    {
        $date = self::parse($text) ?? throw new Mismatch('is not a time in the form of RFC 3339');
        // @mago-expect analysis:impossible-type-comparison Mago overlooks that is_a() is told to take a name.
        if (is_a($class, DateTimeImmutable::class, true) || is_a($class, DateTime::class, true)) {
            return $class::createFromInterface($date);
        }
        return $class === DateTimeInterface::class
            ? $date
            : throw new Mismatch("is declared as the interface $class, which names no class to build");
    }

    public static function areEqual(DateTimeInterface $one, DateTimeInterface $other): bool
    {
        return $one->getTimestamp() === $other->getTimestamp() && self::encode($one) === self::encode($other);
    }

    private static function parse(string $text): ?DateTimeImmutable
    {
        if (preg_match(self::FORM, $text, $match) !== 1) {
            return null;
        }
        try {
            $date = new DateTimeImmutable($match[1]);
            $zone = $match[3] ?? ($match[2] === 'Z' ? 'UTC' : null);
            // PHP would take February 30 for a day in March.
            return match (true) {
                $date->format('Y-m-d') !== substr($text, 0, 10) => null,
                $zone === null => $date,
                default => $date->setTimezone(new DateTimeZone($zone)),
            };
        } catch (Exception) {
            return null;
        }
    }
}
