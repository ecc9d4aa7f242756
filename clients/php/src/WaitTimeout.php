<?php

declare(strict_types=1);

namespace Ackline;

use RuntimeException;

/** The job did not end in time. It has not been cancelled, and can be waited for again. */
final class WaitTimeout extends RuntimeException
{
    public function __construct(public readonly string $queue, public readonly string $id)
    {
        parent::__construct("timed out waiting for the job $id in the queue $queue");
    }
}
