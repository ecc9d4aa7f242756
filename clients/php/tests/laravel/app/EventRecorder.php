<?php

declare(strict_types=1);

namespace App;

use Illuminate\Cache\Events\CacheMissed;
use Illuminate\Support\ServiceProvider;
use RuntimeException;

final class EventRecorder extends ServiceProvider
{
    public function boot(): void
    {
        if (env('RECORD_EVENTS')) {
            $this->app['events']->listen('Illuminate\Queue\Events\Job*', function (string $event): void {
                Journal::write(class_basename($event));
            });
        }
        if (env('BREAK_CACHE')) {
            $reads = 0;
            $this->app['events']->listen(CacheMissed::class, function () use (&$reads): void {
                Journal::write('cache read');
                // The first read is the one at the start.
                if (++$reads > 1) {
                    throw new RuntimeException('the cache is down');
                }
            });
        }
    }
}
