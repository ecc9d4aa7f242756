<?php

declare(strict_types=1);

namespace App\Jobs;

use Illuminate\Contracts\Queue\Interruptible as Contract;

final class Interruptible extends Scripted implements Contract
{
    public function interrupted(int $signal): void
    {
        $this->release();
    }
}
