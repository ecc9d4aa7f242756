<?php

declare(strict_types=1);

namespace Ackline\Internal\Values;

use Ackline\ArrayOf;
use ReflectionNamedType;
use ReflectionParameter;
use ReflectionProperty;
use ReflectionType;
use ReflectionUnionType;

/**
 * A declared type.
 *
 * @internal
 */
final class Type
{
    /**
     * @param non-empty-list<string> $names The types that it allows.
     * @param self|null $items That of an array's items.
     */
    public function __construct(public readonly array $names, public readonly ?self $items = null)
    {
    }

    public static function of(ReflectionParameter|ReflectionProperty $declaration): self
    {
        $items = ($declaration->getAttributes(ArrayOf::class)[0] ?? null)?->newInstance();
        return new self(
            self::names($declaration->getType(), $declaration->getDeclaringClass()?->name),
            $items instanceof ArrayOf ? new self([$items->class]) : null,
        );
    }

    /** @return non-empty-list<string> */
    public static function names(?ReflectionType $type, ?string $self = null): array
    {
        $names = [];
        foreach ($type instanceof ReflectionUnionType ? $type->getTypes() : [$type] as $part) {
            $name = $part instanceof ReflectionNamedType ? $part->getName() : 'mixed';
            $names[] = ['self' => $self, 'iterable' => 'array'][$name] ?? $name;
        }
        return array_values(array_unique($type?->allowsNull() ? [...$names, 'null'] : $names));
    }

    /** Whether a decoded value, with objects as arrays, can be passed as it is. */
    public function allows(mixed $value): bool
    {
        return $this->names[0] === 'mixed'
            || in_array(get_debug_type($value), $this->names, true)
            || (is_bool($value) && in_array($value ? 'true' : 'false', $this->names, true));
    }
}
