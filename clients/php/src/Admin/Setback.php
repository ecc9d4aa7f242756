<?php

declare(strict_types=1);

namespace Ackline\Admin;

use DateTimeImmutable;

/** A run that did not finish its job. */
final class Setback
{
    public readonly int $attempt;
    /** It is "failed", "timed_out", "snoozed" or "crashed". */
    public readonly string $kind;
    public readonly string $error;
    public readonly string $worker;
    public readonly DateTimeImmutable $at;

    /**
     * @internal
     * @param array<string, mixed> $members
     */
    public function __construct(array $members)
    {
        /**
         * @var array{
         *     attempt: int, kind: string, error: string, worker: string, at: string,
         * } $members
         */
        $this->attempt = $members['attempt'];
        $this->kind = $members['kind'];
        $this->error = $members['error'];
        $this->worker = $members['worker'];
        $this->at = new DateTimeImmutable($members['at']);
    }
}
