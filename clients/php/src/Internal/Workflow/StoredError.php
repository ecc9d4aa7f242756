<?php

declare(strict_types=1);

namespace Ackline\Internal\Workflow;

use Ackline\Internal\Field;
use Ackline\Internal\Json;
use Ackline\StepFailed;
use Error;
use Exception;
use ReflectionClass;
use ReflectionProperty;
use Throwable;

/**
 * Writes down a step's exception, and builds it again for a replay, so that the same `catch` takes it.
 * What comes from Redis can choose only a Throwable class, whose constructor does not run.
 *
 * @internal
 *
 * @phpstan-import-type Property from ErrorProperties
 * @phpstan-type Link array{
 *     class: string, message: string, message_base64?: string, properties?: list<Property>, causes?: mixed,
 * }
 */
final class StoredError
{
    /** The worker takes 1 MiB. The rest is for the names of properties that do not fit. */
    private const MAX_BYTES = 768 * 1024;
    private const MAX_MESSAGE = 64 * 1024;
    private const MAX_CAUSES = 16;
    /** A byte of a message can take six as an escape in JSON, and two more as base64. */
    private const MESSAGE_GROWTH = 8;

    /** @return array<string, mixed> The value of a fail_step. */
    public static function describe(Throwable $error): array
    {
        $room = self::MAX_BYTES;
        $links = [];
        for ($link = $error; $link !== null && count($links) <= self::MAX_CAUSES; $link = $link->getPrevious()) {
            $longest = min(self::MAX_MESSAGE, intdiv(max($room, 0), self::MESSAGE_GROWTH));
            $described = ['class' => self::nameOf($link)] + self::message(substr($link->getMessage(), 0, $longest));
            $room -= strlen(Json::encode($described));
            // Half is left to the causes.
            $properties = ErrorProperties::describe($link, intdiv($room, 2));
            $room -= strlen(Json::encode($properties));
            $links[] = $described + ['properties' => $properties];
        }
        return $links[0] + ['causes' => array_slice($links, 1)];
    }

    public static function rebuild(string $step, mixed $stored): Throwable
    {
        /** @var Link $stored */
        $cause = null;
        /** @var list<Link> $causes */
        $causes = $stored['causes'] ?? [];
        foreach (array_reverse($causes) as $link) {
            $cause = self::build($step, $link, $cause);
        }
        return self::build($step, $stored, $cause);
    }

    /** @param Link $link */
    private static function build(string $step, array $link, ?Throwable $cause): Throwable
    {
        $properties = $link['properties'] ?? [];
        $error = self::instantiate($link['class']);
        if ($error === null) {
            $error = new StepFailed($step, $link['class']);
            $properties = ErrorProperties::commonToAll($properties);
        }
        ErrorProperties::restore($error, $properties);
        $base = $error instanceof Error ? Error::class : Exception::class;
        $message = isset($link['message_base64']) ? base64_decode($link['message_base64']) : $link['message'];
        (new ReflectionProperty($base, 'message'))->setValue($error, $message);
        (new ReflectionProperty($base, 'previous'))->setValue($error, $cause);
        return $error;
    }

    private static function instantiate(string $class): ?Throwable
    {
        try {
            $error = is_subclass_of($class, Throwable::class)
                ? (new ReflectionClass($class))->newInstanceWithoutConstructor()
                : null;
            return $error instanceof Throwable ? $error : null;
        } catch (Throwable) {
            // It is abstract, one of PHP's own final classes, or in a file that no longer loads.
            return null;
        }
    }

    /** An anonymous class has another name in each process, and a `catch` can name only its parents. */
    private static function nameOf(Throwable $error): string
    {
        $class = new ReflectionClass($error);
        while ($class->isAnonymous() && ($parent = $class->getParentClass()) !== false) {
            $class = $parent;
        }
        return self::asText($class->name);
    }

    /** @return array{message: string, message_base64?: string} */
    private static function message(string $message): array
    {
        return Field::isText($message)
            ? ['message' => $message]
            : ['message' => self::asText($message), 'message_base64' => base64_encode($message)];
    }

    private static function asText(string $bytes): string
    {
        return (string) Json::member(Json::encodeLossy(['text' => $bytes]), 'text');
    }
}
