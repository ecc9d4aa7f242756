<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Illuminate\Cache\Lock;
use Illuminate\Contracts\Cache\LockProvider;
use Illuminate\Contracts\Cache\Repository;
use Illuminate\Contracts\Container\Container;
use Illuminate\Queue\Middleware\WithoutOverlapping;
use ReflectionMethod;

/**
 * The locks of the middleware WithoutOverlapping, which a process that is killed cannot release.
 *
 * @internal
 */
final class OverlapLocks
{
    public function __construct(private readonly Container $container, private readonly Notes $notes)
    {
    }

    /**
     * It is called from inside all of the job's middleware, so the stack shows exactly those that hold a lock.
     * Asking the job for its middleware again could give other keys, and would miss one that another wraps.
     */
    public function noteHeld(object $command): void
    {
        $owners = [];
        foreach (debug_backtrace(DEBUG_BACKTRACE_PROVIDE_OBJECT | DEBUG_BACKTRACE_IGNORE_ARGS) as $frame) {
            $middleware = $frame['object'] ?? null;
            if ($middleware instanceof WithoutOverlapping) {
                $key = $middleware->getLockKey($command);
                $owners[$key] ??= $this->ownerOf($key);
            }
        }
        $owners = array_filter($owners, is_string(...));
        if ($owners !== []) {
            $this->notes->noteLocks($owners);
        }
    }

    /** A lock that has expired and been taken by another job has another owner, and so stays. */
    public function release(): void
    {
        foreach ($this->notes->locks() as $key => $owner) {
            $this->cache()->restoreLock((string) $key, $owner)->release();
        }
    }

    private function ownerOf(string $key): mixed
    {
        $lock = $this->cache()->lock($key);
        // The middleware keeps its own Lock to itself, and Laravel has no public way to ask the store.
        return $lock instanceof Lock ? (new ReflectionMethod($lock, 'getCurrentOwner'))->invoke($lock) : null;
    }

    private function cache(): LockProvider
    {
        /** @var LockProvider */
        return $this->container->make(Repository::class)->getStore();
    }
}
