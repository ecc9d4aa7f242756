<?php

declare(strict_types=1);

namespace App\Jobs;

use App\Journal;
use Illuminate\Contracts\Auth\Guard;
use Illuminate\Contracts\Queue\ShouldQueue;
use Illuminate\Support\Facades\Auth;

/** Writes down who is logged in, and then logs in a user. */
final class Impersonate implements ShouldQueue
{
    public function __construct(public int $user)
    {
    }

    public function handle(Guard $injected): void
    {
        Journal::write(json_encode([
            'default' => Auth::getDefaultDriver(),
            'web' => Auth::guard('web')->id(),
            'admin' => Auth::guard('admin')->id(),
            'injected' => $injected->id(),
            'session' => session('tenant'),
        ]));

        Auth::loginUsingId($this->user);
        Auth::shouldUse('admin');
        Auth::loginUsingId($this->user);
        session(['tenant' => $this->user]);
    }
}
