<?php

declare(strict_types=1);

namespace Ackline\Tests\Values;

use Ackline\ArrayOf;
use DateTime;
use stdClass;

final class Invoice
{
    public readonly int $count;
    public ?DateTime $sent = null;

    public function __construct(
        public readonly int|string $number,
        public readonly Status $status = Status::Open,
        #[ArrayOf(Item::class)]
        public readonly array $items = [],
        public readonly mixed $extra = null,
        public readonly ?stdClass $labels = null,
        public readonly ?self $replaces = null,
    ) {
        $this->count = count($items);
    }
}
