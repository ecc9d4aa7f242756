<?php

declare(strict_types=1);

namespace Ackline;

use RuntimeException;

/** The job's output was read, but it has not been stored whole. The job itself has done its work. */
final class OutputUnavailable extends RuntimeException
{
    /** @internal */
    public function __construct(public readonly Outcome $outcome)
    {
        parent::__construct("the output of the job $outcome->id is not available: $outcome->outputError");
    }
}
