<?php

declare(strict_types=1);

namespace Ackline\Admin;

use DateTimeImmutable;

/** A line of a job's log. */
final class LogLine
{
    public readonly DateTimeImmutable $at;
    public readonly int $attempt;
    public readonly string $level;
    public readonly string $message;

    /**
     * @internal
     * @param array<string, mixed> $members
     */
    public function __construct(array $members)
    {
        /**
         * @var array{
         *     at: string, attempt: int, level: string, message: string,
         * } $members
         */
        $this->at = new DateTimeImmutable($members['at']);
        $this->attempt = $members['attempt'];
        $this->level = $members['level'];
        $this->message = $members['message'];
    }
}
