<?php

declare(strict_types=1);

namespace Ackline;

use RuntimeException;

/** Stands in for a step's stored exception whose class cannot be built. It has that one's message and code. */
final class StepFailed extends RuntimeException
{
    /**
     * @internal
     * @param string $class The class of the stored exception.
     */
    public function __construct(public readonly string $step, public readonly string $class)
    {
        parent::__construct();
    }
}
