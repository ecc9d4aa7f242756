<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Ackline\Admin;
use Ackline\Client;
use Ackline\EnqueueFailed;
use Ackline\Internal\Field;
use Ackline\Internal\Redis\Prefix;
use Ackline\Internal\Redis\Refusal;
use Ackline\Internal\Redis\Store;
use Ackline\NewJob;
use BackedEnum;
use Closure;
use DateInterval;
use DateTimeInterface;
use Illuminate\Bus\DebounceLock;
use Illuminate\Contracts\Events\Dispatcher;
use Illuminate\Contracts\Queue\ClearableQueue;
use Illuminate\Contracts\Queue\Queue as QueueContract;
use Illuminate\Queue\Attributes\Delay;
use Illuminate\Queue\Events\JobQueueing;
use Illuminate\Queue\Queue;
use LogicException;
use Throwable;
use UnitEnum;

/**
 * The queue connection. Its parameters have no types where Laravel's contract has none.
 *
 * @phpstan-type Wait DateTimeInterface|DateInterval|int|null
 * @phpstan-type Prepared array{job: object|string, payload: string, delay: Wait, entry: NewJob}
 */
final class AcklineQueue extends Queue implements QueueContract, ClearableQueue
{
    private readonly Client $client;
    private ?Admin $admin = null;

    /**
     * @internal
     * @param Closure(): Admin $makeAdmin
     */
    public function __construct(
        public readonly RedisConnection $redis,
        public readonly Prefix $prefix,
        public readonly Claims $claims,
        private readonly Entries $entries,
        private readonly Closure $makeAdmin,
        private readonly string $default,
        bool $afterCommit,
        private readonly ?Outbox $outbox,
    ) {
        $this->client = new Client($redis, $prefix->name);
        $this->dispatchAfterCommit = $afterCommit;
    }

    /** An Admin for this connection's Redis and prefix. It needs the ackline binary. */
    public function admin(): Admin
    {
        return $this->admin ??= ($this->makeAdmin)();
    }

    /** @param UnitEnum|string|null $queue */
    public function clear($queue = null): int
    {
        $queue = $this->getQueue($queue);
        $this->claims->owners($queue);
        return $this->admin()->clear($queue);
    }

    public function size($queue = null): int
    {
        $backlog = $this->backlog($queue);
        return $backlog->pending + $backlog->reserved + $backlog->delayed;
    }

    /** @param UnitEnum|string|null $queue */
    public function pendingSize($queue = null): int
    {
        return $this->backlog($queue)->pending;
    }

    /** @param UnitEnum|string|null $queue */
    public function delayedSize($queue = null): int
    {
        return $this->backlog($queue)->delayed;
    }

    /** @param UnitEnum|string|null $queue */
    public function reservedSize($queue = null): int
    {
        return $this->backlog($queue)->reserved;
    }

    /** @param UnitEnum|string|null $queue */
    public function creationTimeOfOldestPendingJob($queue = null): ?int
    {
        return $this->backlog($queue)->waitingSince;
    }

    public function push($job, $data = '', $queue = null): mixed
    {
        return $this->later(null, $job, $data, $queue);
    }

    /** @param Wait $delay */
    public function later($delay, $job, $data = '', $queue = null): mixed
    {
        try {
            $queue = $this->getQueue($queue);
            $payload = $this->createPayload($job, $queue, $data, $delay);
            // After a commit it would be too late for the caller to roll back.
            $this->entries->checkSize($payload);
            $this->checkClaim($queue);
        } catch (Throwable $refusal) {
            rescue(fn () => $this->releaseLocksOf($job));
            throw $refusal;
        }
        $add = fn (): string => $this->addLocked($job, $queue, $this->entry($payload, $delay));
        return $this->enqueueUsing($job, $payload, $queue, $delay, $add);
    }

    /** @throws EnqueueFailed */
    public function bulk($jobs, $data = '', $queue = null): void
    {
        $queue = $this->getQueue($queue);
        // Every payload is made first, so that a bad job is noticed before any is sent.
        $prepared = [];
        $waitsForCommit = false;
        foreach ((array) $jobs as $job) {
            /** @var object|string $job */
            $delay = $this->delayOf($job);
            $payload = $this->createPayload($job, $queue, $data, $delay);
            $entry = $this->entry($payload, $delay);
            $prepared[] = ['job' => $job, 'payload' => $payload, 'delay' => $delay, 'entry' => $entry];
            $waitsForCommit = $waitsForCommit || $this->shouldDispatchAfterCommit($job);
        }
        $this->checkClaim($queue);
        if ($this->outbox !== null && !$waitsForCommit) {
            $this->outbox->atomically(fn () => $this->addRows($prepared, $queue));
            return;
        }
        /** @var Dispatcher $events */
        $events = $this->container->make('events');
        // Laravel defers a job, or raises JobQueueing, for one job at a time and before that job is sent.
        $waitsForCommit || (class_exists(JobQueueing::class) && $events->hasListeners(JobQueueing::class))
            ? $this->addOneByOne($prepared, $queue)
            : $this->addInChunks($prepared, $queue);
    }

    /**
     * @param array{delay?: Wait} $options
     * @mago-expect analysis:incompatible-parameter-type Each driver has its own options.
     */
    public function pushRaw($payload, $queue = null, array $options = []): string
    {
        $queue = $this->getQueue($queue);
        $this->checkClaim($queue);
        return $this->add($queue, $this->entry($payload, $options['delay'] ?? null));
    }

    public function pop($queue = null): never
    {
        throw new LogicException('queue:work cannot take jobs from Ackline. ' . WorkCommand::USAGE);
    }

    public function getQueue(UnitEnum|string|null $queue): string
    {
        $name = $queue instanceof UnitEnum ? ($queue instanceof BackedEnum ? $queue->value : $queue->name) : $queue;
        $name = (string) ($name ?: $this->default);
        // Laravel 13 can forward one queue to another.
        return Field::queue(method_exists($this, 'resolveQueue') ? (string) $this->resolveQueue($name) : $name);
    }

    /**
     * What Ackline needs to know of the job goes into the payload, since that is all that `queue:retry` has.
     *
     * @return array<array-key, mixed>
     */
    protected function createObjectPayload($job, $queue): array
    {
        $own = array_filter([
            JobPriority::MEMBER => JobPriority::of($job),
            FinalRun::MEMBER => FinalRun::of($job),
            JobTags::MEMBER => JobTags::of($job),
        ]);
        return parent::createObjectPayload($job, $queue) + $own;
    }

    /** A row waits for its own transaction's commit anyway, and one that is written after that could be lost. */
    protected function shouldDispatchAfterCommit($job): bool
    {
        return parent::shouldDispatchAfterCommit($job) && ($this->outbox?->isInForeignTransaction() ?? true);
    }

    /** The outbox must not wait for Redis. Its jobs still name their application, so no other one runs them. */
    private function checkClaim(string $queue): void
    {
        if ($this->outbox === null) {
            $this->claims->checkDispatch($queue);
        }
    }

    private function add(string $queue, NewJob $entry): string
    {
        return $this->outbox?->add($queue, $entry) ?? $this->client->enqueue($queue, $entry);
    }

    /** Adds a job that may hold locks. Those must not outlast its row, or they would keep the next such job out. */
    private function addLocked(object|string $job, string $queue, NewJob $entry): string
    {
        $hasLocks = is_object($job) && (FinalRun::isUnique($job) || ($job->debounceOwner ?? '') !== '');
        if ($this->outbox === null || !$hasLocks) {
            return $this->add($queue, $entry);
        }
        $release = fn () => $this->releaseLocksOf($job);
        try {
            $id = $this->outbox->add($queue, $entry);
        } catch (Throwable $error) {
            rescue($release);
            throw $error;
        }
        $this->outbox->onRollback($release);
        return $id;
    }

    /** @param list<Prepared> $prepared */
    private function addRows(array $prepared, string $queue): void
    {
        foreach ($prepared as ['job' => $job, 'payload' => $payload, 'delay' => $delay, 'entry' => $entry]) {
            $this->enqueueUsing($job, $payload, $queue, $delay, fn (): string => $this->add($queue, $entry));
        }
    }

    /** @param list<Prepared> $prepared */
    private function addInChunks(array $prepared, string $queue): void
    {
        try {
            $ids = $this->client->enqueueMany($queue, array_column($prepared, 'entry'));
        } catch (EnqueueFailed $failure) {
            $this->announce($prepared, $queue, $failure->added);
            throw $failure;
        }
        $this->announce($prepared, $queue, $ids);
    }

    /**
     * Has Laravel raise its events for jobs that have been added.
     *
     * @param list<Prepared> $prepared
     * @param array<int, string> $ids
     */
    private function announce(array $prepared, string $queue, array $ids): void
    {
        foreach ($ids as $position => $id) {
            ['job' => $job, 'payload' => $payload, 'delay' => $delay] = $prepared[$position];
            $this->enqueueUsing($job, $payload, $queue, $delay, static fn (): string => $id);
        }
    }

    /** @param list<Prepared> $prepared */
    private function addOneByOne(array $prepared, string $queue): void
    {
        $added = $uncertain = [];
        foreach ($prepared as $position => $each) {
            $add = function () use ($queue, $each, $position, &$added): string {
                return $added[$position] = $this->add($queue, $each['entry']);
            };
            // A job that waits for a commit stays uncertain.
            $uncertain[$position] = $position;
            try {
                $this->enqueueUsing($each['job'], $each['payload'], $queue, $each['delay'], $add);
            } catch (Throwable $error) {
                $settled = $added + (Refusal::code($error) === null ? [] : [$position => true]);
                $open = array_keys(array_diff_key($uncertain, $settled));
                throw new EnqueueFailed(count($prepared), $added, $open, $error);
            }
        }
    }

    /** @return Wait */
    private function delayOf(object|string $job): mixed
    {
        /** @var Wait */
        return match (true) {
            is_string($job) => null,
            class_exists(Delay::class) => $this->getAttributeValue($job, Delay::class, 'delay'),
            default => $job->delay ?? null,
        };
    }

    /** @param Wait $delay */
    private function entry(string $payload, mixed $delay): NewJob
    {
        return $this->entries->make($payload, $delay === null ? null : $this->secondsUntil($delay));
    }

    /** dispatch() takes these locks before it calls the driver, and they would outlast a job that was never added. */
    private function releaseLocksOf(object|string $job): void
    {
        if (is_string($job)) {
            return;
        }
        $this->container->make(CommandHandler::class)->releaseUniqueLock($job);
        $debounceOwner = (string) ($job->debounceOwner ?? '');
        if ($debounceOwner !== '' && class_exists(DebounceLock::class)) {
            $this->container->make(DebounceLock::class)->release($job, $debounceOwner);
        }
    }

    private function backlog(UnitEnum|string|null $queue): Backlog
    {
        return $this->backlogOf($this->getQueue($queue));
    }

    private function backlogOf(string $name): Backlog
    {
        $key = $this->prefix->key($name);
        return $this->redis->run(static fn (Store $store): Backlog => Backlog::read($store, $key));
    }
}
