<?php

declare(strict_types=1);

namespace App;

use Illuminate\Notifications\Notification;

class TaggedNotification extends Notification
{
    public function tags(): array
    {
        return ['notification'];
    }
}
