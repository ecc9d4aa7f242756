<?php

declare(strict_types=1);

namespace Ackline\Internal\Workflow;

use Ackline\Internal\Json;
use Ackline\Internal\Run;
use Ackline\Internal\Values\Decoder;
use Ackline\Internal\Values\Mismatch;
use Ackline\Internal\Values\Type;
use Ackline\PermanentFailure;
use JsonException;

/**
 * Reads the value in a reply as the caller wants it. A retry would be given the same one, so errors are final.
 *
 * @internal
 *
 * @phpstan-import-type Reply from Run
 */
final class StoredValue
{
    /** @param Reply $reply */
    public static function withObjects(array $reply): mixed
    {
        try {
            return Json::member($reply['line'], 'value');
        } catch (JsonException $error) {
            throw new PermanentFailure("a stored value cannot be decoded into objects: {$error->getMessage()}");
        }
    }

    /**
     * @param string $root What an error calls the value.
     * @param class-string $class
     */
    public static function asInstance(string $root, mixed $value, string $class): mixed
    {
        try {
            return Decoder::decode($value, new Type([$class, 'null']));
        } catch (Mismatch $mismatch) {
            throw $mismatch->verdict($root);
        }
    }
}
