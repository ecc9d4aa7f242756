<?php

declare(strict_types=1);

namespace Ackline;

use RuntimeException;

/** A job's outcome has been overwritten, or cannot be told from that of another job with its id. */
final class UnknownOutcome extends RuntimeException
{
    /** @internal */
    public const OVERWRITTEN = 'a later job has had its id';

    public function __construct(public readonly string $id, string $reason)
    {
        parent::__construct("the outcome of the job $id is unknown: $reason");
    }
}
