<?php

declare(strict_types=1);

namespace Ackline\Internal;

use InvalidArgumentException;
use Predis\ClientInterface;
use Redis;
use RedisCluster;

/**
 * The few Redis commands that a producer needs, with keys and values sent exactly as given.
 *
 * @internal
 */
abstract class Store
{
    protected string $prefix;

    public static function over(Redis|RedisCluster|ClientInterface $redis, string $prefix): self
    {
        if (preg_match('/^[\w.-]{1,128}(:[\w.-]{1,128})*$/D', $prefix) !== 1) {
            throw new InvalidArgumentException('the prefix must be names of A-Z a-z 0-9 _ . - joined by colons');
        }
        $store = $redis instanceof ClientInterface ? new PredisStore($redis) : new PhpRedisStore($redis);
        $store->prefix = $prefix;
        return $store;
    }

    public function key(string $queue): string
    {
        return $this->prefix . ':{' . Field::queue($queue) . '}';
    }

    /**
     * @param non-empty-list<array<string, string>> $entries
     * @return list<string> The entry ids.
     */
    abstract public function add(string $key, array $entries): array;

    /** The result in the stream's first entry, if there is one within the time. */
    abstract public function firstReply(string $key, int $milliseconds): ?string;

    abstract public function length(string $key): int;

    abstract public function get(string $key): ?string;

    abstract public function set(string $key, string $value, int $seconds): void;

    abstract public function delete(string $key): void;
}
