<?php

declare(strict_types=1);

namespace Ackline;

use Attribute;

/** Names the class of an array's items, which PHP's own types cannot say: `#[ArrayOf(Item::class)] array $items`. */
#[Attribute(Attribute::TARGET_PARAMETER | Attribute::TARGET_PROPERTY)]
final class ArrayOf
{
    /** @param class-string $class */
    public function __construct(public readonly string $class)
    {
    }
}
