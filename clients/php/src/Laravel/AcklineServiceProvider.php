<?php

declare(strict_types=1);

namespace Ackline\Laravel;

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
        $this->callAfterResolving('queue', function (QueueManager $manager): void {
            $manager->addConnector('ackline', function (): Connector {
                /** @var RedisManager $redis */
                $redis = $this->app->make('redis');
                return new Connector($redis);
            });
        });
        $this->commands([WorkCommand::class]);
    }
}
