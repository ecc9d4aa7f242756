<?php

declare(strict_types=1);

namespace Ackline\Internal\Values;

use Ackline\InvalidValue;
use DateTimeInterface;
use stdClass;
use Throwable;
use UnitEnum;

/**
 * Encodes a value so that it arrives equal, or throws InvalidValue. $root is what an error calls the whole value.
 *
 * @internal
 */
final class Value
{
    private const CLASS_ADVICE = '. An object travels as its public properties, and is built again from their declared '
        . 'types, with #[Ackline\ArrayOf] for an array of objects. Change the class, or pass an array';

    /** Plain JSON, or an instance of a class that a handler can declare. */
    public static function payload(mixed $value): string
    {
        $isRecord = is_object($value)
            && $value::class !== stdClass::class
            && !$value instanceof DateTimeInterface
            && !$value instanceof UnitEnum;
        return $isRecord ? self::typed('payload', $value, new Type([$value::class])) : self::plain('payload', $value);
    }

    /**
     * @param bool $allowsObjects Whether the reader can ask for JSON's objects as stdClass.
     * @param string $forObjects Another way to pass an object here, if there is one.
     */
    public static function plain(
        string $root,
        mixed $value,
        bool $allowsObjects = true,
        string $forObjects = '',
    ): string {
        try {
            return PlainValue::encode($value, $allowsObjects);
        } catch (Mismatch $mismatch) {
            $isRefusedWhole = is_object($value) && !($allowsObjects && $value::class === stdClass::class);
            throw $mismatch->refusal($root, $isRefusedWhole && $forObjects !== '' ? ", or $forObjects" : '');
        }
    }

    public static function typed(string $root, mixed $value, Type $type): string
    {
        try {
            return ObjectValue::encode($value, $type);
        } catch (Mismatch $mismatch) {
            throw $mismatch->refusal($root, self::CLASS_ADVICE);
        } catch (Throwable $error) {
            // It comes from a constructor or from jsonSerialize(), so its message may quote the value.
            throw new InvalidValue($root, 'cannot be built again, since that throws ' . $error::class, $error);
        }
    }
}
