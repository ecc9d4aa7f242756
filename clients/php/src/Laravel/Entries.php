<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Ackline\Bytes;
use Ackline\Internal\Field;
use Ackline\Internal\Json;
use Ackline\NewJob;
use Illuminate\Queue\InvalidPayloadException;
use InvalidArgumentException;

/**
 * Turns Laravel's payloads into Ackline's jobs.
 *
 * @internal
 */
final class Entries
{
    public const MAX_PAYLOAD_VARIABLE = 'ACKLINE_MAX_PAYLOAD';

    /** For jobs that have no limit on their tries. Laravel ends them, with a permanent failure. */
    private const UNLIMITED_ATTEMPTS = 2_147_483_647;
    /** Laravel's alarm should come first. The worker's timeout is for a job that the alarm cannot interrupt. */
    private const TIMEOUT_MARGIN = 5;

    private readonly int $maxPayload;

    /** @param int|string|null $maxPayload The worker's setting of that name. */
    public function __construct(private readonly string $identity, int|string|null $maxPayload)
    {
        $this->maxPayload = self::bytes((string) ($maxPayload ?? '8MiB'));
    }

    /** The worker's timeout for one of Laravel's, where 0 is no limit. */
    public static function timeout(int $seconds): float
    {
        return $seconds > 0 ? $seconds + self::TIMEOUT_MARGIN : INF;
    }

    /** The worker's max_attempts for Laravel's tries, where 0 is no limit. It matters when a process dies. */
    public static function maxAttempts(int $tries): int
    {
        return $tries > 0 ? min($tries, self::UNLIMITED_ATTEMPTS) : self::UNLIMITED_ATTEMPTS;
    }

    /** The worker would make a larger job dead without running any PHP, so Laravel would never learn of it. */
    public function checkSize(string $payload): void
    {
        $size = strlen($payload);
        if ($size > $this->maxPayload) {
            throw new InvalidPayloadException(
                "The job's payload has $size bytes, and max_payload is $this->maxPayload. Pass the job less data, "
                . 'or raise ' . self::MAX_PAYLOAD_VARIABLE . ' both for the application and for its workers.',
            );
        }
    }

    /** Laravel's uuid is not the job's id, since `queue:retry` sends it again, and a duplicate would be dropped. */
    public function make(string $payload, ?int $delay): NewJob
    {
        $this->checkSize($payload);
        $body = Json::decode($payload);
        $name = $body['displayName'] ?? null;
        $tries = isset($body['retryUntil']) ? 0 : $body['maxTries'] ?? null;
        return new NewJob(
            type: is_string($name) && Field::isName($name) ? $name : 'laravel',
            payload: new Bytes($payload),
            delay: $delay,
            timeout: isset($body['timeout']) ? self::timeout((int) $body['timeout']) : null,
            maxAttempts: $tries === null ? null : self::maxAttempts((int) $tries),
            meta: [Claims::FIELD => $this->identity],
            priority: Field::priority($body[JobPriority::MEMBER] ?? null),
            finalRun: isset($body[FinalRun::MEMBER]) ? (string) $body[FinalRun::MEMBER] : null,
            tags: JobTags::fit(is_array($body[JobTags::MEMBER] ?? null) ? $body[JobTags::MEMBER] : []),
        );
    }

    private static function bytes(string $size): int
    {
        if (preg_match('/^(\d+(?:\.\d+)?) *(?:([kmg])(i?))?b?$/iD', trim($size), $parts) !== 1) {
            throw new InvalidArgumentException('max_payload must be a size such as 4096, 500kB or 8MiB');
        }
        $power = ['k' => 1, 'm' => 2, 'g' => 3][strtolower($parts[2] ?? '')] ?? 0;
        return (int) (floatval($parts[1]) * (($parts[3] ?? '') === '' ? 1000 : 1024) ** $power);
    }
}
