<?php

declare(strict_types=1);

namespace Ackline\Internal;

use Closure;
use Generator;
use JsonException;
use stdClass;

/** @internal */
final class Json
{
    private const FLAGS = JSON_THROW_ON_ERROR | JSON_UNESCAPED_UNICODE | JSON_UNESCAPED_SLASHES
        | JSON_PRESERVE_ZERO_FRACTION;

    /** @throws JsonException */
    public static function encode(mixed $value): string
    {
        // json_encode() would turn these into {}, and so hide the mistake.
        if ($value instanceof Closure || $value instanceof Generator) {
            throw new JsonException('a ' . $value::class . ' cannot be encoded');
        }
        /** @var string */
        return json_encode($value, self::FLAGS);
    }

    /**
     * For logs and errors, where text with a few bytes replaced is better than none.
     *
     * @param array<string, mixed> $message
     */
    public static function encodeLossy(array $message): string
    {
        /** @var string */
        return json_encode($message, self::FLAGS | JSON_INVALID_UTF8_SUBSTITUTE);
    }

    /** @throws JsonException */
    public static function decode(string $json, bool $associative = true): mixed
    {
        return json_decode($json, $associative, 512, JSON_THROW_ON_ERROR | JSON_BIGINT_AS_STRING);
    }

    /**
     * One member of a JSON object, with the objects in it as stdClass.
     *
     * @throws JsonException
     */
    public static function member(string $json, string $name): mixed
    {
        /** @var stdClass $object */
        $object = self::decode($json, false);
        return get_object_vars($object)[$name];
    }
}
