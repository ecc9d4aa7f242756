<?php

declare(strict_types=1);

namespace App\Jobs;

use App\Order;
use Illuminate\Contracts\Queue\ShouldBeUnique;
use Illuminate\Queue\SerializesModels;

final class UniqueWithModel extends Scripted implements ShouldBeUnique
{
    use SerializesModels;

    public function __construct(public Order $order)
    {
        parent::__construct(['ok']);
    }
}
