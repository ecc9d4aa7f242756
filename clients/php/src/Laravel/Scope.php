<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Ackline\Internal\Redis\PredisSockets;
use Illuminate\Auth\AuthManager;
use Illuminate\Database\DatabaseManager;
use Illuminate\Foundation\Application;
use Illuminate\Log\LogManager;
use Illuminate\Redis\RedisManager;
use Illuminate\Session\SessionManager;
use Illuminate\Support\Facades\Facade;
use Predis\ClientInterface;

/**
 * Clears what one job has left in the application, before the next. That is all that queue:work clears, and also the
 * locale, the session and the user who is logged in. Laravel's Context is among the scoped instances.
 *
 * @internal
 */
final class Scope
{
    private readonly string $locale;
    private readonly Logins $logins;

    public function __construct(private readonly Application $app)
    {
        $this->locale = $app->getLocale();
        $this->logins = new Logins($app, $this->resolved('auth', AuthManager::class));
    }

    public function reset(): void
    {
        $this->clearLogContext();
        $this->resetQueryDurations();
        $this->dropClosedRedisSockets();
        if ($this->app->getLocale() !== $this->locale) {
            $this->app->setLocale($this->locale);
        }
        $this->logins->restore(
            $this->resolved('auth', AuthManager::class),
            $this->resolved('session', SessionManager::class),
        );
        $this->app->forgetScopedInstances();
        Facade::clearResolvedInstances();
        if (function_exists('memory_reset_peak_usage')) {
            // @mago-expect analysis:unavailable-function It is only called where it exists.
            memory_reset_peak_usage();
        }
    }

    private function clearLogContext(): void
    {
        $log = $this->resolved('log', LogManager::class);
        if ($log !== null && method_exists($log, 'flushSharedContext')) {
            $log->flushSharedContext();
        }
        /** @var object $channel */
        foreach ($log?->getChannels() ?? [] as $channel) {
            if (method_exists($channel, 'withoutContext')) {
                $channel->withoutContext();
            }
        }
    }

    private function resetQueryDurations(): void
    {
        foreach ($this->resolved('db', DatabaseManager::class)?->getConnections() ?? [] as $connection) {
            if (method_exists($connection, 'resetTotalQueryDuration')) {
                $connection->resetTotalQueryDuration();
                $connection->allowQueryDurationHandlersToRunAgain();
            }
        }
    }

    /** queue:work polls Redis, which keeps its connection open. This process is silent between jobs. */
    private function dropClosedRedisSockets(): void
    {
        /** @var array<\Illuminate\Redis\Connections\Connection> $connections */
        $connections = $this->resolved('redis', RedisManager::class)?->connections() ?? [];
        foreach ($connections as $connection) {
            $client = $connection->client();
            if ($client instanceof ClientInterface) {
                PredisSockets::dropIfClosed(PredisSockets::current($client));
            }
        }
    }

    /**
     * A service that nothing has used yet holds nothing, and is not worth making.
     *
     * @template T of object
     * @param class-string<T> $class
     * @return T|null
     */
    private function resolved(string $name, string $class): ?object
    {
        $service = $this->app->resolved($name) ? $this->app->make($name) : null;
        return $service instanceof $class ? $service : null;
    }
}
