<?php

declare(strict_types=1);

namespace Ackline;

use RuntimeException;

/** The worker has asked the job to stop. The reason is "timeout", "cancelled", "shutdown" or "lost". */
final class Cancelled extends RuntimeException
{
    public function __construct(public readonly string $reason)
    {
        parent::__construct("the job was asked to stop ($reason)");
    }
}
