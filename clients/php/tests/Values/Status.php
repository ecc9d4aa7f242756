<?php

declare(strict_types=1);

namespace Ackline\Tests\Values;

enum Status: string
{
    case Open = 'open';
    case Paid = 'paid';
}
