<?php

declare(strict_types=1);

namespace Ackline\Tests\Values;

use DateTimeImmutable;

class Item
{
    public function __construct(
        public readonly string $name,
        public readonly float $price = 1.0,
        public readonly ?DateTimeImmutable $due = null,
        public readonly ?Size $size = null,
        private int $discount = 0,
    ) {
    }
}
