<?php

declare(strict_types=1);

namespace Ackline\Internal;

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

    public function add(string $key, array $entries): array
    {
        return $this->plainly(function () use ($key, $entries): array {
            // RedisCluster has no pipelines.
            $pipelined = count($entries) > 1 && $this->redis instanceof Redis;
            if ($pipelined) {
                $this->redis->pipeline();
            }
            $ids = array_map(fn (array $fields): mixed => $this->redis->xAdd($key, '*', $fields), $entries);
            $ids = $pipelined ? $this->redis->exec() : $ids;
            if (!is_array($ids) || count(array_filter($ids, is_string(...))) !== count($entries)) {
                throw new RedisException($this->redis->getLastError() ?? 'Redis did not confirm the job');
            }
            /** @var list<string> */
            return $ids;
        });
    }

    public function firstReply(string $key, int $milliseconds): ?string
    {
        /** @var array<string, non-empty-array<string, array{result: string}>>|false $streams */
        $streams = $this->plainly(fn (): mixed => $this->redis->xRead([$key => '0'], 1, $milliseconds));
        return isset($streams[$key]) ? array_values($streams[$key])[0]['result'] : null;
    }

    public function length(string $key): int
    {
        /** @var int */
        return $this->plainly(fn (): mixed => $this->redis->xLen($key));
    }

    public function get(string $key): ?string
    {
        $value = $this->plainly(fn (): mixed => $this->redis->get($key));
        return is_string($value) ? $value : null;
    }

    public function set(string $key, string $value, int $seconds): void
    {
        $this->plainly(fn (): mixed => $this->redis->setex($key, $seconds, $value));
    }

    public function delete(string $key): void
    {
        $this->plainly(fn (): mixed => $this->redis->del($key));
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
