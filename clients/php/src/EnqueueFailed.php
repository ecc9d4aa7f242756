<?php

declare(strict_types=1);

namespace Ackline;

use RuntimeException;
use Throwable;

/** Not all of several jobs could be added. A job is known by its position among them, which counts from 0. */
final class EnqueueFailed extends RuntimeException
{
    /** @var list<int> The jobs that were certainly not added. */
    public readonly array $notAdded;

    /**
     * @internal
     * @param array<int, string> $added The ids of the jobs that were added, by their positions.
     * @param list<int> $uncertain The jobs that were sent, and may have been added.
     */
    public function __construct(
        int $total,
        public readonly array $added,
        public readonly array $uncertain,
        Throwable $previous,
    ) {
        $this->notAdded = array_values(array_diff(range(0, $total - 1), array_keys($added), $uncertain));
        parent::__construct(sprintf(
            'of %d jobs, %s were added, %s may have been, and %s were not: %s',
            $total,
            self::describe(array_keys($added)),
            self::describe($uncertain),
            self::describe($this->notAdded),
            $previous->getMessage() ?: $previous::class,
        ), 0, $previous);
    }

    /** @param list<int> $positions */
    private static function describe(array $positions): string
    {
        $count = count($positions);
        $isRange = $count > 0 && $positions[$count - 1] - $positions[0] === $count - 1;
        return $isRange ? "$count (positions $positions[0] to {$positions[$count - 1]})" : (string) $count;
    }
}
