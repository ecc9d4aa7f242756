<?php

declare(strict_types=1);

namespace App\Jobs;

use Illuminate\Contracts\Queue\ShouldQueue;

final class Urgent implements ShouldQueue
{
    private string $priority = 'not for the queue';

    public function priority(): int
    {
        return 50;
    }

    public function handle(): void
    {
    }
}
