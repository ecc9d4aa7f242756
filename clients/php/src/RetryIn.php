<?php

declare(strict_types=1);

namespace Ackline;

use Ackline\Internal\Field;
use RuntimeException;
use Throwable;

/** Throw it to fail this attempt and choose when the next starts. Without a message, $previous is recorded. */
class RetryIn extends RuntimeException
{
    public function __construct(public readonly float $seconds, string $message = '', ?Throwable $previous = null)
    {
        Field::delay('seconds', $seconds);
        parent::__construct($message, 0, $previous);
    }
}
