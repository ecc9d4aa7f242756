<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Ackline\Internal\Redis\Connection;
use Ackline\Internal\Redis\Refusal;
use Ackline\Internal\Redis\Store;
use Closure;
use Illuminate\Redis\Connections\Connection as LaravelConnection;
use Illuminate\Redis\RedisManager;
use Predis\ClientInterface;
use Redis;
use RedisCluster;
use RedisClusterException;
use RedisException;

/**
 * One of the application's Redis connections.
 *
 * @internal
 */
final class RedisConnection implements Connection
{
    public function __construct(private readonly RedisManager $redis, public readonly string $name)
    {
    }

    /**
     * @template T
     * @param Closure(Store): T $commands
     * @return T
     */
    public function run(Closure $commands): mixed
    {
        try {
            return $commands(self::storeOver($this->redis->connection($this->name)));
        } catch (RedisException | RedisClusterException $error) {
            // A phpredis client that has once failed to reconnect stays broken, and this process may live for long.
            if (in_array(Refusal::code($error), [null, 'READONLY', 'NOAUTH'], true)) {
                $this->redis->purge($this->name);
            }
            throw $error;
        }
    }

    /** A connection that nothing else uses. */
    public function separate(): Store
    {
        return self::storeOver($this->redis->resolve($this->name));
    }

    private static function storeOver(LaravelConnection $connection): Store
    {
        /** @var Redis|RedisCluster|ClientInterface $client */
        $client = $connection->client();
        return Store::over($client);
    }
}
