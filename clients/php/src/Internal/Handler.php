<?php

declare(strict_types=1);

namespace Ackline\Internal;

use Ackline\Bytes;
use Ackline\Job;
use Ackline\PermanentFailure;
use Closure;
use Error;
use InvalidArgumentException;
use ReflectionFunction;
use ReflectionNamedType;
use ReflectionUnionType;
use stdClass;

/**
 * A callable, and how a payload becomes its first argument. The payload is checked before the call, because a
 * TypeError from the call itself could also be a bug inside the handler, which deserves a retry.
 *
 * @internal
 */
final class Handler
{
    /** @var list<string> The types that the first parameter allows. */
    private readonly array $types;

    public function __construct(private readonly Closure $callable)
    {
        $function = new ReflectionFunction($callable);
        $type = ($function->getParameters()[0] ?? null)?->getType();
        $types = array_map(
            static fn (mixed $part): string => $part instanceof ReflectionNamedType ? $part->getName() : 'mixed',
            $type instanceof ReflectionUnionType ? $type->getTypes() : [$type],
        );
        if ($function->getNumberOfRequiredParameters() > 2 || $types === [Job::class]) {
            throw new InvalidArgumentException('a handler takes the payload, and then optionally the Ackline\Job');
        }
        $this->types = array_values(array_unique($type?->allowsNull() ? [...$types, 'null'] : $types));
    }

    public function __invoke(Job $job): mixed
    {
        return ($this->callable)($this->argument($job), $job);
    }

    private function argument(Job $job): mixed
    {
        $payload = $job->payload();
        $actual = get_debug_type($payload);
        if (in_array($actual, $this->types, true) || $this->types[0] === 'mixed') {
            return $payload;
        }
        foreach ($this->types as $type) {
            $argument = match ($type) {
                'float' => is_int($payload) ? $payload : null,
                'iterable' => is_array($payload) ? $payload : null,
                'object', stdClass::class => is_object($object = $job->payload(false)) && !$object instanceof Bytes
                    ? $object
                    : null,
                // The worker delivers bytes that happen to be valid JSON as JSON.
                Bytes::class => new Bytes(Json::encode($job->payload(false))),
                default => is_array($payload) && class_exists($type) ? self::construct($type, $payload) : null,
            };
            if ($argument !== null) {
                return $argument;
            }
        }
        $expected = implode('|', $this->types);
        throw new PermanentFailure("the handler takes $expected, but the payload is $actual");
    }

    /**
     * @param class-string $class
     * @param array<mixed> $payload
     */
    private static function construct(string $class, array $payload): object
    {
        try {
            // @mago-expect analysis:unknown-class-instantiation The handler's signature names the class.
            return new $class(...$payload);
        } catch (Error $error) {
            throw new PermanentFailure("the payload does not fit $class: {$error->getMessage()}");
        }
    }
}
