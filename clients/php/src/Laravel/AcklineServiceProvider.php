<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Ackline\Internal\Environment;
use Ackline\Internal\Redis\Prefix;
use Illuminate\Contracts\Config\Repository;
use Illuminate\Queue\QueueManager;
use Illuminate\Redis\RedisManager;
use Illuminate\Support\ServiceProvider;

final class AcklineServiceProvider extends ServiceProvider
{
    public function register(): void
    {
        /** @var Repository $config */
        $config = $this->app->make('config');
        if (!$config->has('queue.connections.ackline')) {
            $config->set('queue.connections.ackline', ['driver' => 'ackline', 'queue' => 'default']);
        }
        self::defaultToVariables($config);
        $this->callAfterResolving('queue', function (QueueManager $manager) use ($config): void {
            $manager->addConnector('ackline', function () use ($config): Connector {
                /** @var RedisManager $redis */
                $redis = $this->app->make('redis');
                return new Connector($redis, $config, $this->app);
            });
        });
        $this->app->singleton(Rollbacks::class);
        $this->commands([WorkCommand::class, ClaimCommand::class]);
    }

    public function boot(Repository $config): void
    {
        /** @var array<string, array{driver?: string, outbox?: mixed}> $connections */
        $connections = $config->get('queue.connections');
        foreach ($connections as $connection) {
            if (($connection['driver'] ?? null) === 'ackline' && is_string($connection['outbox'] ?? null)) {
                $this->app->make(Rollbacks::class);
            }
        }
    }

    /** The variables go into the settings, because .env is not read once those are cached. */
    private static function defaultToVariables(Repository $config): void
    {
        $prefix = Environment::variable(Prefix::VARIABLE);
        $maxPayload = Environment::variable(Entries::MAX_PAYLOAD_VARIABLE);
        /** @var array<string, array{driver?: string, prefix?: ?string, max_payload?: int|string|null}> $connections */
        $connections = $config->get('queue.connections');
        foreach ($connections as $name => $connection) {
            if (($connection['driver'] ?? null) === 'ackline') {
                $connections[$name]['prefix'] = $connection['prefix'] ?? $prefix;
                $connections[$name]['max_payload'] = $connection['max_payload'] ?? $maxPayload;
            }
        }
        $config->set('queue.connections', $connections);
    }
}
