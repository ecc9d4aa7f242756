<?php

declare(strict_types=1);

namespace Ackline;

use Ackline\Internal\Field;
use RuntimeException;

/** Throw it to run the job later without spending an attempt. With $throttle, the whole queue waits. */
class Snooze extends RuntimeException
{
    public function __construct(
        public readonly float $seconds,
        string $reason = '',
        public readonly bool $throttle = false,
    ) {
        Field::delay('seconds', $seconds);
        parent::__construct($reason);
    }
}
