<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Ackline\Admin;
use Ackline\Internal\Api\PrivateServer;
use Ackline\Internal\Field;
use Ackline\Internal\Redis\Prefix;
use Illuminate\Contracts\Config\Repository;
use Illuminate\Contracts\Container\Container;
use Illuminate\Queue\Connectors\ConnectorInterface;
use Illuminate\Redis\RedisManager;
use Illuminate\Support\ConfigurationUrlParser;
use InvalidArgumentException;

/** @internal */
final class Connector implements ConnectorInterface
{
    public function __construct(
        private readonly RedisManager $redis,
        private readonly Repository $settings,
        private readonly Container $container,
    ) {
    }

    public function connect(array $config): AcklineQueue
    {
        /**
         * @var array{
         *     connection?: string, queue?: string, prefix?: string, identity?: string, after_commit?: scalar,
         *     max_payload?: int|string, outbox?: mixed,
         * } $config
         */
        $connection = new RedisConnection($this->redis, $config['connection'] ?? 'default');
        $prefix = new Prefix($config['prefix'] ?? null);
        $identity = $config['identity'] ?? $this->keyPrefixOf($connection->name);
        $identity = Field::name('identity', $identity === '' ? '(no prefix)' : $identity);
        return new AcklineQueue(
            $connection,
            $prefix,
            new Claims($connection, $prefix, $identity),
            new Entries($identity, $config['max_payload'] ?? null),
            fn () => new Admin(new PrivateServer(RedisVariables::of($this->settings, $connection->name), $prefix)),
            $config['queue'] ?? 'default',
            (bool) ($config['after_commit'] ?? false),
            $this->outbox($config['outbox'] ?? null),
        );
    }

    private function outbox(mixed $name): ?Outbox
    {
        return match (true) {
            in_array($name, [null, false, ''], true) => null,
            is_string($name) => new Outbox($this->container, $name),
            default => throw new InvalidArgumentException('outbox must be the name of a database connection'),
        };
    }

    /** This reads the settings and not the client, whose prefix some packages change for each tenant. */
    private function keyPrefixOf(string $connection): string
    {
        /** @var array<string, mixed>|string|null $own */
        $own = $this->settings->get("database.redis.$connection");
        /** @var array{prefix?: ?string, options?: array{prefix?: ?string}} $own */
        $own = (new ConfigurationUrlParser())->parseConfiguration($own ?? []);
        /** @var string|false|null $prefix */
        $prefix = $own['prefix']
            ?? $own['options']['prefix']
            ?? ($own === [] ? $this->settings->get('database.redis.clusters.options.prefix') : null)
            ?? $this->settings->get('database.redis.options.prefix');
        return (string) $prefix;
    }
}
