<?php

declare(strict_types=1);

namespace Ackline\Internal;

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
        // Many a php.ini still has 14 here, which would round floats.
        $saved = self::usesExactFloats() || !function_exists('ini_set') ? false : ini_set('serialize_precision', '-1');
        try {
            /** @var string */
            return json_encode($value, self::FLAGS);
        } finally {
            if ($saved !== false) {
                ini_set('serialize_precision', $saved);
            }
        }
    }

    public static function usesExactFloats(): bool
    {
        return ini_get('serialize_precision') === '-1';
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
        return get_object_vars($object)[$name] ?? null;
    }
}
