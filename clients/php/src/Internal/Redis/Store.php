<?php

declare(strict_types=1);

namespace Ackline\Internal\Redis;

use Closure;
use Predis\ClientInterface;
use Redis;
use RedisCluster;
use Throwable;

/**
 * The few Redis commands that the library needs, with keys and values sent exactly as given.
 *
 * @internal
 */
abstract class Store implements Connection
{
    public static function over(Redis|RedisCluster|ClientInterface $redis): self
    {
        return $redis instanceof ClientInterface ? new PredisStore($redis) : new PhpRedisStore($redis);
    }

    public function run(Closure $commands): mixed
    {
        return $commands($this);
    }

    /**
     * @param array<string, string> $fields
     * @return string The entry's id.
     */
    abstract public function add(string $key, array $fields): string;

    abstract public function hasPipelines(): bool;

    /**
     * Adds entries through a pipeline. After an exception, those without a reply may have been added.
     *
     * @param list<array<string, string>> $entries
     * @return iterable<int, string|Throwable> Each entry's id, or why Redis has refused it.
     */
    abstract public function addAll(string $key, array $entries): iterable;

    /** The result in the stream's first entry, if there is one within the time. */
    abstract public function firstReply(string $key, int $milliseconds): ?string;

    /** The id of the first entry after this one. It uses XREAD, which a producer that waits has the right to. */
    abstract public function entryAfter(string $key, string $entryId): ?string;

    abstract public function get(string $key): ?string;

    abstract public function set(string $key, string $value, ?int $seconds = null): void;

    abstract public function setIfAbsent(string $key, string $value): void;

    abstract public function delete(string $key): void;

    /** @param non-empty-list<string> $keys */
    abstract public function evaluate(string $script, array $keys): mixed;

    /** A command without a key, for a client of one server. */
    abstract public function ask(string $command, string ...$arguments): mixed;
}
