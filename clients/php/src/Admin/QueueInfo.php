<?php

declare(strict_types=1);

namespace Ackline\Admin;

/** A queue as it stands. */
final class QueueInfo
{
    public readonly string $name;
    public readonly Counts $counts;
    /** @var array<string, mixed> Those in force, as the HTTP API names them. */
    public readonly array $limits;
    public readonly bool $paused;
    /** The seconds for which it is still throttled. */
    public readonly float $throttledFor;
    public readonly bool $breakerOpen;
    /** The seconds for which its oldest waiting job has waited. */
    public readonly float $oldestWait;
    public readonly int $workers;

    /**
     * @internal
     * @param array<string, mixed> $members
     */
    public function __construct(array $members)
    {
        /**
         * @var array{
         *     name: string, counts: array<string, int>, limits: array<string, mixed>, paused: bool,
         *     throttled_ms: int, breaker_open: bool, oldest_waiting_ms: int, workers: int,
         * } $members
         */
        $this->name = $members['name'];
        $this->counts = new Counts($members['counts']);
        $this->limits = $members['limits'];
        $this->paused = $members['paused'];
        $this->throttledFor = $members['throttled_ms'] / 1000.0;
        $this->breakerOpen = $members['breaker_open'];
        $this->oldestWait = $members['oldest_waiting_ms'] / 1000.0;
        $this->workers = $members['workers'];
    }
}
