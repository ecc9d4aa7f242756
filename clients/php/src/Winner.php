<?php

declare(strict_types=1);

namespace Ackline;

/** What has come first of the signals, sleeps and jobs that a workflow waited for. */
final class Winner
{
    /**
     * @internal
     * @param mixed $value A signal's payload, a job's output, or null for a sleep.
     */
    public function __construct(public readonly string $name, public readonly mixed $value)
    {
    }
}
