<?php

declare(strict_types=1);

namespace Ackline\Admin;

use DateTimeImmutable;

/** A schedule. It has either $cron or $every. */
final class ScheduleInfo
{
    public readonly string $name;
    public readonly string $queue;
    public readonly ?string $type;
    public readonly ?string $cron;
    public readonly ?string $timezone;
    /** In seconds. */
    public readonly ?float $every;
    public readonly bool $noOverlap;
    /** @var list<DateTimeImmutable> */
    public readonly array $nextRuns;
    public readonly bool $paused;
    /** Whether it comes from the config file of a running process. */
    public readonly bool $declared;

    /**
     * @internal
     * @param array<string, mixed> $members
     */
    public function __construct(array $members)
    {
        /**
         * @var array{
         *     name: string, queue: string, type?: ?string, cron?: ?string, timezone?: ?string, every_ms?: ?int,
         *     no_overlap: bool, next_runs: list<string>, paused: bool, declared: bool,
         * } $members
         */
        $this->name = $members['name'];
        $this->queue = $members['queue'];
        $this->type = $members['type'] ?? null;
        $this->cron = $members['cron'] ?? null;
        $this->timezone = $members['timezone'] ?? null;
        $this->every = isset($members['every_ms']) ? $members['every_ms'] / 1000.0 : null;
        $this->noOverlap = $members['no_overlap'];
        $this->nextRuns = array_map(static fn (string $time) => new DateTimeImmutable($time), $members['next_runs']);
        $this->paused = $members['paused'];
        $this->declared = $members['declared'];
    }
}
