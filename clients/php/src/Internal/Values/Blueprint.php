<?php

declare(strict_types=1);

namespace Ackline\Internal\Values;

use Error;
use ReflectionClass;
use ReflectionProperty;

/**
 * How a JSON object becomes an instance of a class. Its members are the constructor's named arguments, and any
 * others are public properties.
 *
 * @internal
 */
final class Blueprint
{
    /** @var array<string, self> */
    private static array $known = [];

    /** @var array<string, Type> */
    private array $parameters = [];
    /** @var array<string, true> */
    private array $required = [];
    private ?Type $variadic = null;
    /** @var array<string, Type> */
    private array $properties = [];

    /** @param class-string $class */
    private function __construct(private readonly string $class)
    {
        $reflection = new ReflectionClass($class);
        if (!$reflection->isInstantiable()) {
            throw new Mismatch("is declared as $class, which is abstract or has no public constructor");
        }
        foreach ($reflection->getConstructor()?->getParameters() ?? [] as $parameter) {
            if ($parameter->isVariadic()) {
                $this->variadic = Type::of($parameter);
                continue;
            }
            $this->parameters[$parameter->name] = Type::of($parameter);
            if (!$parameter->isOptional()) {
                $this->required[$parameter->name] = true;
            }
        }
        foreach ($reflection->getProperties(ReflectionProperty::IS_PUBLIC) as $property) {
            if (!$property->isStatic()) {
                $this->properties[$property->name] = Type::of($property);
            }
        }
    }

    /** @throws Mismatch */
    public static function of(string $class): self
    {
        return self::$known[$class] ??= class_exists($class)
            ? new self($class)
            : throw new Mismatch("is declared as $class, which names no class to build");
    }

    /**
     * @param array<mixed> $members A list holds the arguments in their order.
     * @throws Mismatch
     */
    public function build(array $members): object
    {
        $names = array_keys($this->parameters);
        $arguments = $assignments = $given = [];
        foreach ($members as $key => $value) {
            $name = is_int($key) ? $names[$key] ?? '' : $key;
            $given[$name] = true;
            $parameter = $this->parameters[$name] ?? $this->variadic;
            try {
                if ($parameter !== null) {
                    $arguments[$key] = Decoder::decode($value, $parameter);
                } else {
                    $assignments[$name] = Decoder::decode($value, $this->properties[$name] ?? throw new Mismatch(
                        "is neither a parameter of the constructor of $this->class nor a public property",
                        isUnknown: true,
                    ));
                }
            } catch (Mismatch $mismatch) {
                throw $mismatch->under($key);
            }
        }
        $missing = array_key_first(array_diff_key($this->required, $given));
        if ($missing !== null) {
            throw (new Mismatch("is missing, and the constructor of $this->class needs it"))->under($missing);
        }
        return $this->construct($arguments, $assignments);
    }

    /**
     * @param array<mixed> $arguments
     * @param array<string, mixed> $assignments
     */
    private function construct(array $arguments, array $assignments): object
    {
        try {
            // @mago-expect analysis:unknown-class-instantiation A signature names the class.
            $object = new $this->class(...$arguments);
            $present = get_object_vars($object);
            foreach ($assignments as $name => $value) {
                // What the constructor has computed may be read-only.
                if (!array_key_exists($name, $present) || Difference::between($value, $present[$name]) !== null) {
                    (new ReflectionProperty($object, $name))->setValue($object, $value);
                }
            }
            return $object;
        } catch (Error $error) {
            throw new Mismatch("does not fit $this->class, which throws " . $error::class, $error);
        }
    }
}
