<?php

declare(strict_types=1);

namespace Ackline\Tests\Values;

final class Transfer
{
    public function __construct(public readonly int $cents, public readonly string $to = 'savings')
    {
    }
}
