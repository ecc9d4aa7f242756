<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Illuminate\Contracts\Cache\Repository;
use Throwable;

/**
 * Watches for queue:restart, which writes its time to the cache.
 *
 * @internal
 */
final class RestartSignal
{
    private const KEY = 'illuminate:queue:restart';

    private readonly string $atStart;
    private float $lastCheck = -INF;

    public function __construct(private readonly Repository $cache)
    {
        $this->atStart = $this->read();
    }

    /** @param float $trustedFor The cache is not read again within this many seconds. */
    public function hasCome(float $trustedFor): bool
    {
        if (hrtime(true) / 1e9 < $this->lastCheck + $trustedFor) {
            return false;
        }
        try {
            return $this->read() !== $this->atStart;
        } catch (Throwable $error) {
            // The job may not need the cache, and must not lose a try to it.
            file_put_contents('php://stderr', "Cannot check for queue:restart: {$error->getMessage()}\n");
            return false;
        } finally {
            $this->lastCheck = hrtime(true) / 1e9;
        }
    }

    private function read(): string
    {
        /** @var int|string|null $time */
        $time = WorkerSwitch::isOn('restartable') ? $this->cache->get(self::KEY) : null;
        return (string) $time;
    }
}
