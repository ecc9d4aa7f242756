<?php

declare(strict_types=1);

namespace Ackline;

/** A job that a workflow called did not succeed, or its output was not stored. Uncaught, it makes the workflow dead. */
final class ChildFailed extends PermanentFailure
{
    /** The first child that failed. */
    public readonly Outcome $outcome;

    /**
     * @internal
     * @param list<Outcome> $outcomes Those of all the children, in the order of the call.
     * @param non-empty-list<Outcome> $failures Those of the children that failed.
     */
    public function __construct(string $name, public readonly array $outcomes, public readonly array $failures)
    {
        $this->outcome = $first = $failures[0];
        $reason = $first->succeeded()
            ? "succeeded, but its output is not available: $first->outputError"
            : "is $first->state" . ($first->error === null ? '' : ": $first->error");
        $counts = count($failures) . ' of ' . count($outcomes);
        parent::__construct("$counts jobs failed in the call \"$name\"; the job $first->id $reason");
    }
}
