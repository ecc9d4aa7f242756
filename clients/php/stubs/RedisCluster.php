<?php

// What the library uses of phpredis's cluster client, which Mago does not know. This file is never run.
// phpcs:disable PSR1.Classes.ClassDeclaration

abstract class RedisCluster
{
    abstract public function clearLastError(): bool;

    abstract public function del(string $key): int|false;

    abstract public function get(string $key): mixed;

    abstract public function getLastError(): ?string;

    abstract public function getMode(): int;

    abstract public function getOption(int $option): mixed;

    abstract public function setex(string $key, int $seconds, mixed $value): bool;

    abstract public function setOption(int $option, mixed $value): bool;

    abstract public function xAdd(string $key, string $id, array $values): string|false;

    abstract public function xLen(string $key): int|false;

    abstract public function xRead(array $streams, int $count, int $block): array|false;
}

class RedisClusterException extends Exception
{
}
