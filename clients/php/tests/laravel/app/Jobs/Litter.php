<?php

declare(strict_types=1);

namespace App\Jobs;

use App\Journal;
use Illuminate\Auth\GenericUser;
use Illuminate\Contracts\Queue\ShouldQueue;
use Illuminate\Log\LogManager;
use Illuminate\Support\Facades\App;
use Illuminate\Support\Facades\Auth;
use Illuminate\Support\Facades\Context;
use Illuminate\Support\Facades\Log;
use RuntimeException;

/** Writes down the state that it finds, and then leaves a tenant's in every place. */
final class Litter implements ShouldQueue
{
    public function __construct(public string $tenant, public bool $throws = false)
    {
    }

    public function handle(): void
    {
        $hasContext = class_exists(Context::class);
        Log::info('default');
        Log::channel('audit')->info('audit');
        Journal::write(json_encode([
            'pid' => getmypid(),
            'scoped' => app('tenant')['name'] ?? null,
            'user' => Auth::id(),
            'locale' => App::getLocale(),
            'context' => $hasContext ? Context::all() + Context::allHidden() : [],
        ]));

        app('tenant')['name'] = $this->tenant;
        Auth::setUser(new GenericUser(['id' => $this->tenant]));
        App::setLocale($this->tenant);
        Log::withContext(['tenant' => $this->tenant]);
        Log::channel('audit')->withContext(['tenant' => $this->tenant]);
        if (method_exists(LogManager::class, 'shareContext')) {
            Log::shareContext(['shared' => $this->tenant]);
        }
        if ($hasContext) {
            Context::add('tenant', $this->tenant)->addHidden('hidden', $this->tenant);
        }
        if ($this->throws) {
            throw new RuntimeException('out of paper');
        }
    }
}
