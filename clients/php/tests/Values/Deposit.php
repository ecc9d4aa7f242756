<?php

declare(strict_types=1);

namespace Ackline\Tests\Values;

final class Deposit
{
    public function __construct(public readonly int $cents)
    {
    }
}
