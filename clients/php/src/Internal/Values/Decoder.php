<?php

declare(strict_types=1);

namespace Ackline\Internal\Values;

use Ackline\Bytes;
use BackedEnum;
use DateTimeInterface;
use JsonSerializable;
use stdClass;
use UnitEnum;

/**
 * Turns decoded JSON, with its objects as stdClass, into a declared type.
 *
 * @internal
 */
final class Decoder
{
    /** @throws Mismatch */
    public static function decode(mixed $value, Type $type): mixed
    {
        $isContainer = is_array($value) || $value instanceof stdClass;
        if ($type->allows($isContainer ? [] : $value)) {
            return $isContainer && $type->items !== null
                ? self::items((array) $value, $type->items)
                : self::withArrays($value);
        }
        $first = null;
        $fitting = [];
        foreach ($type->names as $name) {
            try {
                $converted = self::convert($value, $name);
            } catch (Mismatch $mismatch) {
                $first ??= $mismatch;
                continue;
            }
            if (is_object($converted) && $isContainer && $converted !== $value) {
                $fitting[] = $converted;
            } elseif ($converted !== null && $fitting === []) {
                return $converted;
            }
        }
        if ($fitting !== []) {
            /** @var array<mixed>|stdClass $value */
            return count($fitting) === 1 ? $fitting[0] : self::choose($fitting, (array) $value);
        }
        $actual = $value instanceof stdClass ? 'object' : get_debug_type($value);
        throw $first ?? new Mismatch("is $actual, but is declared as " . implode('|', $type->names));
    }

    /**
     * JSON does not say which class of a union was sent, but an object is sent with all of its members.
     *
     * @param list<object> $fitting
     * @param array<mixed> $members
     */
    private static function choose(array $fitting, array $members): object
    {
        $exact = array_values(array_filter($fitting, static function (object $object) use ($members): bool {
            $form = $object instanceof JsonSerializable ? $object->jsonSerialize() : $object;
            $own = is_object($form) ? get_object_vars($form) : $form;
            return is_array($own) && count($own) === count($members) && array_diff_key($own, $members) === [];
        }));
        return count($exact) === 1 ? $exact[0] : throw new Mismatch(
            'fits ' . implode(' and ', array_map(get_debug_type(...), $exact ?: $fitting))
            . ' alike; declare only one of them, or give them different members',
        );
    }

    /** Null means that this kind of value never becomes that type. */
    private static function convert(mixed $value, string $name): object|float|null
    {
        return match (true) {
            $name === 'float' => is_int($value) ? self::toFloat($value) : null,
            $name === 'object', $name === stdClass::class => $value instanceof stdClass ? $value : null,
            in_array($name, ['null', 'bool', 'true', 'false', 'int', 'string', 'array', Bytes::class], true) => null,
            is_a($name, DateTimeInterface::class, true) => is_string($value) ? Dates::decode($value, $name) : null,
            is_subclass_of($name, UnitEnum::class) && enum_exists($name) => self::toCase($value, $name),
            is_array($value), $value instanceof stdClass => Blueprint::of($name)->build((array) $value),
            default => null,
        };
    }

    private static function toFloat(int $value): float
    {
        return sprintf('%.0F', $value) === (string) $value
            ? (float) $value
            : throw new Mismatch('is an integer that a float would round');
    }

    /** @param class-string<UnitEnum> $enum */
    private static function toCase(mixed $value, string $enum): UnitEnum
    {
        // @mago-expect analysis:possibly-static-access-on-interface The caller has seen that it is an enum.
        foreach ($enum::cases() as $case) {
            if (($case instanceof BackedEnum ? $case->value : $case->name) === $value) {
                return $case;
            }
        }
        throw new Mismatch("is not a case of $enum");
    }

    /**
     * @param array<mixed> $items
     * @return array<mixed>
     */
    private static function items(array $items, Type $type): array
    {
        foreach ($items as $key => $item) {
            try {
                $items[$key] = self::decode($item, $type);
            } catch (Mismatch $mismatch) {
                throw $mismatch->under($key);
            }
        }
        return $items;
    }

    private static function withArrays(mixed $value): mixed
    {
        $members = $value instanceof stdClass ? get_object_vars($value) : $value;
        return is_array($members) ? array_map(self::withArrays(...), $members) : $members;
    }
}
