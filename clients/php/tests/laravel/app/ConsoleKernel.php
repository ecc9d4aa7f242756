<?php

declare(strict_types=1);

namespace App;

use App\Jobs\NoOp;
use Illuminate\Foundation\Console\Kernel;

final class ConsoleKernel extends Kernel
{
    protected function commands(): void
    {
        $this->command('dispatch:no-op {count=1}', function (string $count): void {
            for ($left = (int) $count; $left > 0; $left--) {
                NoOp::dispatch();
            }
        });
    }
}
