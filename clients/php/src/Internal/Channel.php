<?php

declare(strict_types=1);

namespace Ackline\Internal;

/**
 * The lines between a running job and the worker, without their line ends.
 *
 * @internal
 */
interface Channel
{
    public const MAX_LINE = 64 * 1024 * 1024;

    public function send(string $line): void;

    /** The next line, or null if none came within the time. */
    public function receive(float $seconds): ?string;
}
