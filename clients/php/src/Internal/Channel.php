<?php

declare(strict_types=1);

namespace Ackline\Internal;

/**
 * The lines between a running job and the worker, without their line ends.
 *
 * @internal
 *
 * @phpstan-type RunMessage array{
 *     op: 'run', run: int, id: string, queue: string, attempt: int, max_attempts: int, idempotency_key: string,
 *     entry_id?: string, type?: ?string, key?: ?string, batch?: ?string, traceparent?: ?string, tracestate?: ?string,
 *     payload?: mixed, payload_base64?: string, meta: array<string, string>, checkpoint?: mixed, timeout_ms: int,
 *     cancelled?: bool, ended?: ?array{cause: string, error?: ?string},
 *     finished_batch?: ?array{name: string, succeeded: int, dead: int, cancelled: int, expired: int},
 * }
 */
interface Channel
{
    public const MAX_LINE = 64 * 1024 * 1024;

    public function send(string $line): void;

    /** The next line, or null if none came within the time. */
    public function receive(float $seconds): ?string;
}
