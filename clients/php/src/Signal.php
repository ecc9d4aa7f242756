<?php

declare(strict_types=1);

namespace Ackline;

/** A signal that a workflow has received. */
final class Signal
{
    /** @internal */
    public function __construct(public readonly mixed $payload)
    {
    }
}
