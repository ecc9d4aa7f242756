<?php

declare(strict_types=1);

namespace App;

use ArrayObject;
use Illuminate\Cache\Events\CacheMissed;
use Illuminate\Support\Facades\Auth;
use Illuminate\Support\ServiceProvider;
use RuntimeException;

final class AppServiceProvider extends ServiceProvider
{
    public function register(): void
    {
        $this->app->scoped('tenant', fn () => new ArrayObject());
    }

    public function boot(): void
    {
        if (env('BOOT_GUARD')) {
            Auth::check();
        }
        if (env('BOOT_USER')) {
            Auth::onceUsingId(env('BOOT_USER'));
        }
        if (env('RECORD_EVENTS')) {
            $record = fn (string $name) => Journal::write(class_basename($name));
            $this->app['events']->listen('Illuminate\Queue\Events\*', $record);
        }
        if (env('BREAK_LOOPING')) {
            $this->app['queue']->looping(fn () => throw new RuntimeException('the listener is broken'));
        }
        if (env('BREAK_PROCESSING')) {
            $this->app['queue']->before(fn () => throw new RuntimeException('the tenant is gone'));
        }
        if (env('BREAK_CACHE')) {
            $reads = 0;
            $this->app['events']->listen(CacheMissed::class, function (CacheMissed $event) use (&$reads): void {
                if ($event->key === 'illuminate:queue:restart') {
                    Journal::write('cache read');
                }
                // The first read is the one at the start.
                if (++$reads > 1) {
                    throw new RuntimeException('the cache is down');
                }
            });
        }
    }
}
