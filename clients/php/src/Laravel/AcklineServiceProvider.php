<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Illuminate\Queue\QueueManager;
use Illuminate\Support\ServiceProvider;

final class AcklineServiceProvider extends ServiceProvider
{
    public function register(): void
    {
        $config = $this->app->make('config');
        if (!$config->has('queue.connections.ackline')) {
            $config->set('queue.connections.ackline', ['driver' => 'ackline', 'queue' => 'default']);
        }
        $this->callAfterResolving('queue', function (QueueManager $manager): void {
            $manager->addConnector('ackline', fn () => new Connector($this->app->make('redis')));
        });
        $this->commands([WorkCommand::class]);
    }
}
