<?php

declare(strict_types=1);

namespace App\Jobs;

use Illuminate\Bus\Batchable;
use Illuminate\Bus\Queueable;
use Illuminate\Contracts\Queue\ShouldQueue;
use Illuminate\Queue\Attributes\Delay;

#[Delay(3600)]
final class Postponed implements ShouldQueue
{
    use Batchable;
    use Queueable;

    public function handle(): void
    {
    }
}
