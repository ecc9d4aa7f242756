<?php

declare(strict_types=1);

namespace App\Jobs;

use Illuminate\Contracts\Queue\ShouldBeUniqueUntilProcessing;

final class UniqueUntilProcessing extends Scripted implements ShouldBeUniqueUntilProcessing
{
}
