<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Ackline\Internal\Redis\Prefix;
use Ackline\Internal\Redis\Store;
use Ackline\Job;

/**
 * Word for a job's next attempt that Laravel has already failed it. An answer to the worker would not do, because the
 * worker retries any failure that comes after its own timeout, and failed() would run again.
 *
 * @internal
 */
final class FailureNotes
{
    private const TTL = 7 * 86400;

    public function __construct(private readonly RedisConnection $redis, private readonly Prefix $prefix)
    {
    }

    public function leave(Job $job, string $reason): void
    {
        // This is called from a signal handler, which may have interrupted a command on the shared connection.
        $this->redis->separate()->set($this->key($job, $job->attempt), $reason, self::TTL);
    }

    /** The note is removed, since `ackline dead retry` uses the same id and attempt numbers again. */
    public function take(Job $job): ?string
    {
        $key = $this->key($job, $job->attempt - 1);
        return $this->redis->run(static function (Store $store) use ($key): ?string {
            $reason = $store->get($key);
            if ($reason !== null) {
                $store->delete($key);
            }
            return $reason;
        });
    }

    private function key(Job $job, int $attempt): string
    {
        return "{$this->prefix->name}-laravel:failed:$job->queue:$job->id:$attempt";
    }
}
