<?php

declare(strict_types=1);

namespace App;

use Illuminate\Mail\Mailable;

class TaggedMail extends Mailable
{
    public function tags(): array
    {
        return ['mail'];
    }
}
