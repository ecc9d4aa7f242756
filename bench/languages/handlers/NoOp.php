<?php

declare(strict_types=1);

namespace Bench;

use Illuminate\Bus\Queueable;
use Illuminate\Contracts\Queue\ShouldQueue;
use Illuminate\Foundation\Bus\Dispatchable;
use Illuminate\Queue\InteractsWithQueue;
use Illuminate\Queue\SerializesModels;

/** The no-op job for both of Laravel's drivers. It counts its runs, since Laravel stores no results. */
final class NoOp implements ShouldQueue
{
    use Dispatchable;
    use InteractsWithQueue;
    use Queueable;
    use SerializesModels;

    public static int $runs = 0;

    public function __construct(public string $text)
    {
    }

    public function handle(): void
    {
        self::$runs++;
    }
}
