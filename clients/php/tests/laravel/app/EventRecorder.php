<?php

declare(strict_types=1);

namespace App;

use Illuminate\Support\ServiceProvider;

final class EventRecorder extends ServiceProvider
{
    public function boot(): void
    {
        if (env('RECORD_EVENTS')) {
            $this->app['events']->listen('Illuminate\Queue\Events\Job*', function (string $event): void {
                Journal::write(class_basename($event));
            });
        }
    }
}
