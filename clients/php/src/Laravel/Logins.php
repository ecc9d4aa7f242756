<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Illuminate\Auth\AuthManager;
use Illuminate\Contracts\Auth\Authenticatable;
use Illuminate\Contracts\Config\Repository;
use Illuminate\Foundation\Application;
use Illuminate\Session\SessionManager;
use Illuminate\Session\Store;
use Throwable;

/**
 * Who was logged in when the application had started, which is usually nobody.
 *
 * @internal
 */
final class Logins
{
    private readonly string $defaultGuard;

    /** @var array<string, Authenticatable> By the name of the guard. */
    private array $users = [];

    public function __construct(private readonly Application $app, ?AuthManager $auth)
    {
        /** @var Repository $config */
        $config = $app->make('config');
        $this->defaultGuard = (string) $config->get('auth.defaults.guard');
        /** @var array<string, mixed> $guards */
        $guards = $config->get('auth.guards', []);
        foreach (array_keys($guards) as $name) {
            $user = $auth !== null && $auth->hasResolvedGuards() ? self::userOf($auth, $name) : null;
            if ($user !== null) {
                $this->users[$name] = $user;
            }
        }
    }

    public function restore(?AuthManager $auth, ?SessionManager $sessions): void
    {
        // A new guard would find the user in the session.
        /** @var Store $session */
        foreach ($sessions?->getDrivers() ?? [] as $session) {
            $session->flush();
        }
        if ($auth === null) {
            return;
        }
        $auth->forgetGuards();
        // This is the guard that is injected.
        $this->app->forgetInstance('auth.driver');
        if ((string) $auth->getDefaultDriver() !== $this->defaultGuard) {
            $auth->shouldUse($this->defaultGuard);
        }
        foreach ($this->users as $name => $user) {
            $auth->guard($name)->setUser($user);
        }
    }

    private static function userOf(AuthManager $auth, string $name): ?Authenticatable
    {
        try {
            $guard = $auth->guard($name);
        } catch (Throwable) {
            // A guard that cannot be made in this process has no user.
            return null;
        }
        return method_exists($guard, 'hasUser') && $guard->hasUser() ? $guard->user() : null;
    }
}
