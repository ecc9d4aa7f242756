<?php

declare(strict_types=1);

namespace Ackline\Internal\Workflow;

use Ackline\Internal\Field;
use Ackline\Internal\Json;
use Ackline\Internal\Values\Decoder;
use Ackline\Internal\Values\Type;
use Ackline\Internal\Values\Value;
use Ackline\InvalidValue;
use Closure;
use DateTimeInterface;
use Error;
use Exception;
use ReflectionProperty;
use Throwable;
use UnitEnum;

/**
 * Carries the properties of a step's exception to a replay, whatever their visibility. One that JSON would change is
 * unset there, since its default could quietly send the replay down another path.
 *
 * @internal
 *
 * @phpstan-type Property array{name: string, private_to?: string, value?: mixed, typed?: true}
 */
final class ErrorProperties
{
    private const MAX_PROPERTIES = 200;
    private const COMMON = ['code', 'file', 'line'];

    /**
     * @param int $room For the values, in bytes of JSON.
     * @return list<Property>
     */
    public static function describe(Throwable $error, int $room): array
    {
        $properties = [];
        foreach (array_slice(get_mangled_object_vars($error), 0, self::MAX_PROPERTIES, true) as $key => $value) {
            $property = self::named((string) $key);
            if ($property === null) {
                continue;
            }
            $isTyped = $value instanceof UnitEnum || $value instanceof DateTimeInterface;
            $json = self::encode($value, $isTyped ? self::declaration($error, $property) : null);
            if ($json !== null && strlen($json) <= $room) {
                $room -= strlen($json);
                $property += ['value' => Json::decode($json)] + ($isTyped ? ['typed' => true] : []);
            }
            $properties[] = $property;
        }
        return $properties;
    }

    /**
     * @param list<Property> $properties
     * @return list<Property> Those that every exception has.
     */
    public static function commonToAll(array $properties): array
    {
        $isCommon = static fn (array $property): bool => in_array($property['name'] ?? null, self::COMMON, true);
        return array_values(array_filter($properties, $isCommon));
    }

    /** @param list<Property> $properties */
    public static function restore(Throwable $error, array $properties): void
    {
        foreach ($properties as $property) {
            $declaration = self::declaration($error, $property);
            if (!self::assign($error, $property, $declaration) && $declaration !== null) {
                self::unset($error, $declaration);
            }
        }
    }

    /**
     * @param string $key A property's name, after "\0*\0" if it is protected or "\0CLASS\0" if it is private.
     * @return Property|null It is null for the message, the cause, the trace and what an anonymous class hides.
     */
    private static function named(string $key): ?array
    {
        if (preg_match('/^(?:\0([^\0]+)\0)?([^\0]+)$/D', $key, $parts) !== 1) {
            return null;
        }
        [$scope, $name] = [$parts[1] ?? '', $parts[2] ?? ''];
        return match (true) {
            !Field::isName($name), !Field::isText($scope) => null,
            $name === 'message', $scope === Exception::class, $scope === Error::class => null,
            $scope === '', $scope === '*' => ['name' => $name],
            default => ['name' => $name, 'private_to' => $scope],
        };
    }

    /** @param Property $property */
    private static function declaration(Throwable $error, array $property): ?ReflectionProperty
    {
        $class = $property['private_to'] ?? $error::class;
        if (!is_a($error, $class) || !property_exists($class, $property['name'])) {
            return null;
        }
        // Only the class that declares a readonly property may give it its value.
        $inherited = new ReflectionProperty($class, $property['name']);
        $declaration = new ReflectionProperty($inherited->class, $inherited->name);
        return $declaration->isStatic() ? null : $declaration;
    }

    /** Other objects are left out, since building them again would run their constructors. */
    private static function encode(mixed $value, ?ReflectionProperty $typedBy): ?string
    {
        try {
            return $typedBy === null
                ? Value::plain('property', $value, allowsObjects: false)
                : Value::typed('property', $value, Type::of($typedBy));
        } catch (InvalidValue) {
            return null;
        }
    }

    /** @param Property $property */
    private static function assign(Throwable $error, array $property, ?ReflectionProperty $declaration): bool
    {
        if (!array_key_exists('value', $property)) {
            return false;
        }
        $value = $property['value'] ?? null;
        try {
            if ($declaration !== null) {
                $value = isset($property['typed']) ? Decoder::decode($value, Type::of($declaration)) : $value;
                // From PHP 8.4, a property's hook would change the value a second time.
                // @mago-expect analysis:unavailable-method
                PHP_VERSION_ID < 80400
                    ? $declaration->setValue($error, $value)
                    : $declaration->setRawValue($error, $value);
            } elseif (!isset($property['private_to'])) {
                // The first run has had PHP's notice about an undeclared property.
                // @mago-expect analysis:string-member-selector
                @$error->{$property['name']} = $value;
            }
            return true;
        } catch (Throwable) {
            // A deploy has changed the property's type.
            return false;
        }
    }

    private static function unset(Throwable $error, ReflectionProperty $declaration): void
    {
        // @mago-expect analysis:unavailable-method
        $hasHooks = PHP_VERSION_ID >= 80400 && $declaration->hasHooks();
        // PHP can unset neither a property with a hook nor, from outside, a hidden one of its own classes.
        if ($hasHooks || $declaration->getDeclaringClass()->isInternal() || !$declaration->isInitialized($error)) {
            return;
        }
        /** @var Closure(): void $unset */
        $unset = Closure::bind(static function () use ($error, $declaration): void {
            // @mago-expect analysis:string-member-selector
            unset($error->{$declaration->name});
        }, null, $declaration->class);
        $unset();
    }
}
