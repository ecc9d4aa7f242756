<?php

declare(strict_types=1);

namespace Ackline\Internal\Redis;

use Closure;
use LogicException;
use Redis;
use RedisCluster;
use RedisException;

/** @internal */
final class PhpRedisStore extends Store
{
    /** rawCommand() would skip these options too, but it does not follow a cluster's redirections. */
    private const PLAIN = [
        Redis::OPT_PREFIX => '',
        Redis::OPT_SERIALIZER => Redis::SERIALIZER_NONE,
        Redis::OPT_COMPRESSION => Redis::COMPRESSION_NONE,
    ];

    public function __construct(private readonly Redis|RedisCluster $redis)
    {
    }

    public function add(string $key, array $fields): string
    {
        $id = $this->plainly(fn (): mixed => $this->redis->xAdd($key, '*', $fields));
        return is_string($id) ? $id : throw new RedisException('Redis did not confirm the job');
    }

    public function hasPipelines(): bool
    {
        return $this->redis instanceof Redis;
    }

    public function addAll(string $key, array $entries): array
    {
        /** @var Redis $redis */
        $redis = $this->redis;
        /** @var list<string|false>|false $ids */
        $ids = $this->plainly(static function () use ($redis, $key, $entries): mixed {
            $redis->pipeline();
            foreach ($entries as $fields) {
                $redis->xAdd($key, '*', $fields);
            }
            return $redis->exec();
        });
        $error = $redis->getLastError();
        // Without an error from Redis, false stands for a reply that could not be read.
        if ($ids === false || count($ids) !== count($entries) || ($error === null && in_array(false, $ids, true))) {
            throw new RedisException('Redis did not confirm the jobs');
        }
        $refusal = new RedisException((string) $error);
        return array_map(static fn (string|false $id) => $id === false ? $refusal : $id, $ids);
    }

    public function firstReply(string $key, int $milliseconds): ?string
    {
        /** @var array<string, non-empty-array<string, array{result: string}>>|false $streams */
        $streams = $this->plainly(fn (): mixed => $this->redis->xRead([$key => '0'], 1, $milliseconds));
        return isset($streams[$key]) ? array_values($streams[$key])[0]['result'] : null;
    }

    public function entryAfter(string $key, string $entryId): ?string
    {
        /** @var array<string, non-empty-array<string, mixed>>|false $streams */
        $streams = $this->plainly(fn (): mixed => $this->redis->xRead([$key => $entryId], 1));
        return isset($streams[$key]) ? array_keys($streams[$key])[0] : null;
    }

    public function get(string $key): ?string
    {
        $value = $this->plainly(fn (): mixed => $this->redis->get($key));
        return is_string($value) ? $value : null;
    }

    public function set(string $key, string $value, ?int $seconds = null): void
    {
        $this->plainly(fn (): mixed => $seconds === null
            ? $this->redis->set($key, $value)
            : $this->redis->setex($key, $seconds, $value));
    }

    public function setIfAbsent(string $key, string $value): void
    {
        $this->plainly(fn (): mixed => $this->redis->set($key, $value, ['nx']));
    }

    public function delete(string $key): void
    {
        $this->plainly(fn (): mixed => $this->redis->del($key));
    }

    public function evaluate(string $script, array $keys): mixed
    {
        return $this->plainly(fn (): mixed => $this->redis->eval($script, $keys, count($keys)));
    }

    public function ask(string $command, string ...$arguments): mixed
    {
        /** @var Redis $redis */
        $redis = $this->redis;
        return $this->plainly(static fn (): mixed => $redis->rawCommand($command, ...$arguments));
    }

    /**
     * @template T
     * @param Closure(): T $commands
     * @return T
     */
    private function plainly(Closure $commands): mixed
    {
        if ($this->redis->getMode() !== Redis::ATOMIC) {
            throw new LogicException('Ackline cannot use a Redis client that is inside multi() or pipeline()');
        }
        $saved = [];
        foreach (self::PLAIN as $option => $plain) {
            /** @var int $option */
            $value = $this->redis->getOption($option) ?? $plain;
            if ($value !== $plain) {
                $saved[$option] = $value;
                $this->redis->setOption($option, $plain);
            }
        }
        try {
            $this->redis->clearLastError();
            $result = $commands();
            // For most errors from Redis, phpredis returns false and does not throw.
            if ($result === false && ($error = $this->redis->getLastError()) !== null) {
                throw new RedisException($error);
            }
            return $result;
        } finally {
            foreach ($saved as $option => $value) {
                $this->redis->setOption($option, $value);
            }
        }
    }
}
