<?php

declare(strict_types=1);

namespace Ackline\Tests\Values;

final class Withdrawal
{
    public function __construct(public readonly int $cents)
    {
    }
}
