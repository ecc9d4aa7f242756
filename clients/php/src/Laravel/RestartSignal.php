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
    private const CHECK_NANOSECONDS = 1_000_000_000;

    private readonly string $atStart;
    private int|float $nextCheck = 0;

    public function __construct(private readonly Repository $cache)
    {
        $this->atStart = $this->read();
    }

    public function hasCome(): bool
    {
        if (hrtime(true) < $this->nextCheck) {
            return false;
        }
        try {
            return $this->read() !== $this->atStart;
        } catch (Throwable $error) {
            // The job may not need the cache, and must not lose a try to it.
            file_put_contents('php://stderr', "Cannot check for queue:restart: {$error->getMessage()}\n");
            return false;
        } finally {
            $this->nextCheck = hrtime(true) + self::CHECK_NANOSECONDS;
        }
    }

    private function read(): string
    {
        /** @var int|string|null $time */
        $time = WorkerSwitch::isOn('restartable') ? $this->cache->get(self::KEY) : null;
        return (string) $time;
    }
}
