<?php

// What the library uses of phpredis's cluster client, which Mago does not know. This file is never run.
// phpcs:disable PSR1.Classes.ClassDeclaration

class RedisCluster
{
    public function __construct(
        ?string $name,
        ?array $seeds = null,
        int|float $timeout = 0,
        int|float $read_timeout = 0,
        bool $persistent = false,
        mixed $auth = null,
        ?array $context = null,
    ) {
    }

    public function eval(string $script, array $args, int $num_keys): mixed
    {
    }

    public function set(string $key, mixed $value, mixed $options = null): string|bool
    {
    }

    public function clearLastError(): bool
    {
    }

    public function del(string $key): int|false
    {
    }

    public function get(string $key): mixed
    {
    }

    public function getLastError(): ?string
    {
    }

    public function getMode(): int
    {
    }

    public function getOption(int $option): mixed
    {
    }

    public function setex(string $key, int $seconds, mixed $value): bool
    {
    }

    public function setOption(int $option, mixed $value): bool
    {
    }

    public function xAdd(string $key, string $id, array $values): string|false
    {
    }

    public function xRead(array $streams, int $count, int $block = -1): array|false
    {
    }
}

class RedisClusterException extends Exception
{
}
