<?php

declare(strict_types=1);

namespace Ackline\Internal\Values;

use Ackline\Bytes;
use Ackline\Internal\Field;
use Ackline\Internal\Json;
use BackedEnum;
use DateTimeInterface;
use JsonException;
use JsonSerializable;
use stdClass;

// Imported, these compile to single instructions.
use function is_array;
use function is_object;

/**
 * Encodes a value that json_decode() gives back as it is, and refuses any other.
 *
 * @internal
 */
final class PlainValue
{
    /** The worker does not store a deeper output. */
    public const MAX_DEPTH = 100;

    /** JSON's objects are all read in one form, so the first one decides. */
    private ?bool $usesObjects = null;

    private function __construct(private readonly bool $allowsObjects)
    {
    }

    /**
     * @param bool $allowsObjects Whether the reader can ask for JSON's objects as stdClass.
     * @throws Mismatch
     */
    public static function encode(mixed $value, bool $allowsObjects): string
    {
        $check = new self($allowsObjects);
        if (is_array($value) || is_object($value)) {
            $check->container($value, 0);
        }
        return $check->toJson($value);
    }

    /**
     * For what has been made of an object, where a class says which form each part has.
     *
     * @throws Mismatch
     */
    public static function encodeTree(mixed $tree): string
    {
        return (new self(true))->toJson($tree);
    }

    public static function tooDeep(): Mismatch
    {
        return new Mismatch('is nested more than ' . self::MAX_DEPTH . ' levels deep, or contains itself');
    }

    /** json_encode() checks the scalars much faster than PHP can, but does not say where a bad one is. */
    private function toJson(mixed $value): string
    {
        try {
            $json = Json::encode($value);
        } catch (JsonException $error) {
            self::checkScalars($value);
            throw new Mismatch("has no JSON form: {$error->getMessage()}");
        }
        if (str_contains($json, '"\u0000') || !Json::usesExactFloats()) {
            self::checkScalars($value);
        }
        return $json;
    }

    /** @param array<mixed>|object $value */
    private function container(array|object $value, int $depth): void
    {
        if (is_object($value)) {
            $value = $this->properties($value);
        } elseif ($this->usesObjects !== false && !array_is_list($value)) {
            $this->chooseForm(false);
        }
        if ($depth >= self::MAX_DEPTH) {
            throw self::tooDeep();
        }
        foreach ($value as $key => $item) {
            if (is_array($item) || is_object($item)) {
                try {
                    $this->container($item, $depth + 1);
                } catch (Mismatch $mismatch) {
                    throw $mismatch->under($key);
                }
            }
        }
    }

    /** @return array<mixed> */
    private function properties(object $object): array
    {
        if ($object::class !== stdClass::class || !$this->allowsObjects) {
            throw self::notPlain($object);
        }
        $properties = get_object_vars($object);
        // An empty one is exempt, since it is PHP's only way to write {}.
        if (count($properties) > 0) {
            $this->chooseForm(true);
        }
        // json_encode() would skip a property whose name starts with a null byte.
        if (str_contains(implode('', array_keys($properties)), "\0")) {
            self::checkScalars($properties);
        }
        return $properties;
    }

    private function chooseForm(bool $objects): void
    {
        if (($this->usesObjects ??= $objects) !== $objects) {
            throw new Mismatch($objects
                ? 'is a stdClass among arrays with keys, and would arrive as an array; cast it with (array)'
                : 'is an array with keys among stdClass objects, and would arrive as an object; cast it with (object)');
        }
    }

    public static function notPlain(object $value): Mismatch
    {
        $advice = match (true) {
            $value instanceof DateTimeInterface => 'pass what its format() returns',
            $value instanceof BackedEnum => 'pass its value',
            $value instanceof Bytes => 'Bytes can be a whole payload or output, but not a part of one; use base64',
            $value instanceof JsonSerializable => 'pass what its jsonSerialize() returns',
            default => 'pass an array or a scalar',
        };
        return new Mismatch('is of the class ' . get_debug_type($value) . ", and would not arrive as one; $advice");
    }

    private static function checkScalars(mixed $value): void
    {
        $problem = match (true) {
            is_float($value) && !is_finite($value) => 'is NAN or INF, which JSON does not have; pass null or a string',
            is_float($value) && Json::decode(Json::encode($value)) !== $value
                => 'would be rounded; set serialize_precision to -1',
            is_string($value) && !Field::isText($value) => 'is not UTF-8; pass what base64_encode() returns',
            str_starts_with(gettype($value), 'resource') => 'is a resource; pass its contents or its path',
            default => null,
        };
        if ($problem !== null) {
            throw new Mismatch($problem);
        }
        foreach (is_array($value) || $value instanceof stdClass ? (array) $value : [] as $key => $item) {
            try {
                if (!Field::isText((string) $key) || str_starts_with((string) $key, "\0")) {
                    throw new Mismatch('has a key that is not UTF-8, or starts with a null byte; use another key');
                }
                self::checkScalars($item);
            } catch (Mismatch $mismatch) {
                throw $mismatch->under($key);
            }
        }
    }
}
