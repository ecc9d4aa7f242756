<?php

declare(strict_types=1);

namespace Ackline\Internal\Values;

use DateTimeInterface;

/**
 * Compares strictly, where PHP's == would take "1" for 1, and its === would compare the identity of objects.
 *
 * @internal
 */
final class Difference
{
    public static function between(mixed $sent, mixed $arrived, int $depth = 0): ?Mismatch
    {
        if (get_debug_type($sent) !== get_debug_type($arrived)) {
            return new Mismatch('is ' . get_debug_type($sent) . ', and would arrive as ' . get_debug_type($arrived));
        }
        if ($sent instanceof DateTimeInterface && $arrived instanceof DateTimeInterface) {
            return Dates::areEqual($sent, $arrived) ? null : new Mismatch('would arrive as another time');
        }
        if (is_object($sent) && is_object($arrived)) {
            return match (true) {
                $sent === $arrived => null,
                ObjectValue::hasHiddenState($sent) => new Mismatch('would arrive as another object'),
                default => self::members(get_mangled_object_vars($sent), get_mangled_object_vars($arrived), $depth),
            };
        }
        if (is_array($sent) && is_array($arrived)) {
            return self::members($sent, $arrived, $depth)
                ?? (array_keys($sent) === array_keys($arrived) ? null : new Mismatch('would arrive in another order'));
        }
        return $sent === $arrived ? null : new Mismatch('would arrive with another value');
    }

    /**
     * @param array<mixed> $sent
     * @param array<mixed> $arrived
     */
    private static function members(array $sent, array $arrived, int $depth): ?Mismatch
    {
        if ($depth >= PlainValue::MAX_DEPTH) {
            return PlainValue::tooDeep();
        }
        foreach (array_keys($sent + $arrived) as $key) {
            $difference = match (true) {
                !array_key_exists($key, $arrived) => new Mismatch('would not arrive'),
                !array_key_exists($key, $sent) => new Mismatch('is not set, and would arrive with a value'),
                default => self::between($sent[$key], $arrived[$key], $depth + 1),
            };
            if ($difference !== null) {
                // PHP puts a mark between null bytes before the name of a property that is not public.
                return $difference->under(is_int($key) ? $key : (string) preg_replace('/^\0.*\0/s', '', $key));
            }
        }
        return null;
    }
}
