<?php

declare(strict_types=1);

namespace Ackline\Admin;

/** How the jobs with one key stand. */
final class KeyInfo
{
    public readonly string $key;
    public readonly int $active;
    public readonly int $held;
    public readonly bool $paused;
    /** The reason, if it is disabled. */
    public readonly ?string $disabled;
    /** The seconds for which it is still throttled. */
    public readonly float $throttledFor;
    public readonly bool $breakerOpen;

    /**
     * @internal
     * @param array<string, mixed> $members
     */
    public function __construct(array $members)
    {
        /**
         * @var array{
         *     key: string, active: int, held: int, paused: bool, disabled?: ?string, throttled_ms: int,
         *     breaker_open: bool,
         * } $members
         */
        $this->key = $members['key'];
        $this->active = $members['active'];
        $this->held = $members['held'];
        $this->paused = $members['paused'];
        $this->disabled = $members['disabled'] ?? null;
        $this->throttledFor = $members['throttled_ms'] / 1000.0;
        $this->breakerOpen = $members['breaker_open'];
    }
}
