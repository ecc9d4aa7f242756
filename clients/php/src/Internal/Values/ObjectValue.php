<?php

declare(strict_types=1);

namespace Ackline\Internal\Values;

use Ackline\Bytes;
use Ackline\Internal\Json;
use BackedEnum;
use DateTimeInterface;
use JsonSerializable;
use ReflectionClass;
use stdClass;
use UnitEnum;

/**
 * Encodes an object as plain JSON, after building it again from that JSON to see that it would arrive equal.
 * Only public properties are sent, so that nothing leaves the process that its class keeps to itself.
 *
 * @internal
 */
final class ObjectValue
{
    /** @var array<string, bool> */
    private static array $hidesState = [];

    /** @throws Mismatch */
    public static function encode(mixed $value, Type $type): string
    {
        $json = PlainValue::encodeTree(self::tree($value, 0));
        $difference = Difference::between($value, Decoder::decode(Json::decode($json, false), $type));
        return $difference === null ? $json : throw $difference;
    }

    /** PHP's own classes, such as Closure and ArrayObject, keep their state where it cannot be read or compared. */
    public static function hasHiddenState(object $object): bool
    {
        if (!isset(self::$hidesState[$object::class])) {
            $class = new ReflectionClass($object);
            while (($parent = $class->getParentClass()) !== false && !$class->isInternal()) {
                $class = $parent;
            }
            self::$hidesState[$object::class] = $class->isInternal() && $class->name !== stdClass::class;
        }
        return self::$hidesState[$object::class];
    }

    private static function tree(mixed $value, int $depth): mixed
    {
        return match (true) {
            !is_array($value) && !is_object($value) => $value,
            $value instanceof DateTimeInterface => Dates::encode($value),
            $value instanceof BackedEnum => $value->value,
            $value instanceof UnitEnum => $value->name,
            $depth >= PlainValue::MAX_DEPTH => throw PlainValue::tooDeep(),
            is_array($value) => self::members($value, $depth),
            $value instanceof Bytes => throw PlainValue::notPlain($value),
            self::hasHiddenState($value), str_contains($value::class, '@anonymous')
                => throw new Mismatch('is of the class ' . get_debug_type($value) . ', which cannot be built again'),
            $value instanceof JsonSerializable => self::tree($value->jsonSerialize(), $depth + 1),
            default => (object) self::members(get_object_vars($value), $depth),
        };
    }

    /**
     * @param array<mixed> $members
     * @return array<mixed>
     */
    private static function members(array $members, int $depth): array
    {
        // Writing into $members itself would reach the caller's variables through any references in it.
        $tree = [];
        foreach ($members as $key => $member) {
            try {
                $tree[$key] = self::tree($member, $depth + 1);
            } catch (Mismatch $mismatch) {
                throw $mismatch->under($key);
            }
        }
        return $tree;
    }
}
