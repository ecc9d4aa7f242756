<?php

declare(strict_types=1);

namespace Ackline\Tests\Values;

final class GiftItem extends Item
{
}
