<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Illuminate\Queue\Connectors\ConnectorInterface;
use Illuminate\Redis\RedisManager;

/** @internal */
final class Connector implements ConnectorInterface
{
    public function __construct(private readonly RedisManager $redis)
    {
    }

    public function connect(array $config): AcklineQueue
    {
        /** @var array{connection?: string, queue?: string, prefix?: string, after_commit?: scalar} $config */
        return new AcklineQueue(
            $this->redis,
            $config['connection'] ?? 'default',
            $config['queue'] ?? 'default',
            $config['prefix'] ?? 'ackline',
            (bool) ($config['after_commit'] ?? false),
        );
    }
}
