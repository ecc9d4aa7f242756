<?php

declare(strict_types=1);

namespace Ackline\Tests\Values;

enum Size
{
    case Small;
    case Large;
}
