<?php

declare(strict_types=1);

namespace Ackline\Admin;

/** How many of a queue's jobs are in each state. */
final class Counts
{
    public readonly int $waiting;
    public readonly int $running;
    public readonly int $scheduled;
    public readonly int $retrying;
    public readonly int $held;
    public readonly int $suspended;
    public readonly int $dead;

    /**
     * @internal
     * @param array<string, mixed> $members
     */
    public function __construct(array $members)
    {
        /**
         * @var array{
         *     waiting: int, running: int, scheduled: int, retrying: int, held: int, suspended: int, dead: int,
         * } $members
         */
        $this->waiting = $members['waiting'];
        $this->running = $members['running'];
        $this->scheduled = $members['scheduled'];
        $this->retrying = $members['retrying'];
        $this->held = $members['held'];
        $this->suspended = $members['suspended'];
        $this->dead = $members['dead'];
    }
}
