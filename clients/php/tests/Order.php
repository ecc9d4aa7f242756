<?php

declare(strict_types=1);

namespace Ackline\Tests;

final class Order
{
    public function __construct(public readonly int $number, public readonly string $note = 'none')
    {
    }
}
