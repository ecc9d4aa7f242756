<?php

declare(strict_types=1);

namespace App\Jobs;

use App\Journal;
use Closure;

/** A job middleware. */
final class Announce
{
    public function handle(object $job, Closure $next): void
    {
        Journal::write('before');
        $next($job);
        Journal::write('after');
    }
}
