<?php

declare(strict_types=1);

namespace Ackline;

use Ackline\Internal\Field;
use Ackline\Internal\NewSignal;
use Ackline\Internal\Store;
use InvalidArgumentException;
use Predis\ClientInterface;
use Redis;
use RedisCluster;

/** Adds jobs through your Redis client. That client's own key prefix, serializer and compression are not applied. */
final class Client implements Producer
{
    private const PIPELINE_LENGTH = 1000;

    /** Waits are made of short steps, so that the Redis client's read timeout does not end them. */
    private const STEP_MS = 250;

    private readonly Store $store;

    /** @param string $prefix The workers' setting of that name. */
    public function __construct(Redis|RedisCluster|ClientInterface $redis, string $prefix = 'ackline')
    {
        $this->store = Store::over($redis, $prefix);
    }

    public function enqueue(string $queue, NewJob $job): string
    {
        [$entryId] = $this->store->add($this->store->key($queue), [$job->fields]);
        return $job->id ?? $entryId;
    }

    public function enqueueMany(string $queue, iterable $jobs): array
    {
        $key = $this->store->key($queue);
        // Everything is collected first, so that a bad job is noticed before any is sent.
        $entries = array_map(static fn (NewJob $job): array => $job->fields, self::toList($jobs));
        $ids = [];
        /** @var list<non-empty-list<array<string, string>>> $chunks */
        $chunks = array_chunk($entries, self::PIPELINE_LENGTH);
        foreach ($chunks as $chunk) {
            foreach ($this->store->add($key, $chunk) as $index => $entryId) {
                $ids[] = $chunk[$index]['id'] ?? $entryId;
            }
        }
        return $ids;
    }

    public function enqueueAndWait(string $queue, NewJob $job, float $timeout): Outcome
    {
        if ($job->replyTo !== null) {
            throw new InvalidArgumentException('enqueueAndWait() sets replyTo itself; use enqueue() and wait()');
        }
        $deadline = self::deadline($timeout);
        $key = $this->store->key($queue);
        $name = bin2hex(random_bytes(16));
        [$entryId] = $this->store->add($key, [$job->fields + ['reply_to' => $name]]);
        do {
            // Redis takes 0 to mean forever.
            $reply = $this->store->firstReply("$key:reply:$name", max(1, min(self::STEP_MS, $deadline - self::now())));
            if ($reply !== null) {
                return new Outcome($reply);
            }
        } while (self::now() < $deadline);
        throw new WaitTimeout($queue, $job->id ?? $entryId);
    }

    public function wait(string $queue, string $id, float $timeout): Outcome
    {
        $deadline = self::deadline($timeout);
        $key = $this->store->key($queue) . ':result:' . Field::name('id', $id);
        for ($pause = 2; ($result = $this->store->get($key)) === null; $pause = min($pause * 2, self::STEP_MS)) {
            $left = $deadline - self::now();
            if ($left <= 0) {
                throw new WaitTimeout($queue, $id);
            }
            usleep(min($pause, $left) * 1000);
        }
        // @mago-expect analysis:no-value Mago loses what the loop's condition has assigned.
        return new Outcome($result);
    }

    public function signal(
        string $queue,
        string $jobId,
        string $name,
        mixed $payload = null,
        ?string $id = null,
        ?float $delay = null,
    ): void {
        $this->store->add($this->store->key($queue), [NewSignal::fields($jobId, $name, $payload, $id, $delay)]);
    }

    /**
     * A generator may repeat a key, so the keys are dropped.
     *
     * @internal
     * @param iterable<NewJob> $jobs
     * @return list<NewJob>
     */
    public static function toList(iterable $jobs): array
    {
        return is_array($jobs) ? array_values($jobs) : iterator_to_array($jobs, false);
    }

    private static function deadline(float $timeout): int
    {
        Field::delay('timeout', $timeout);
        return self::now() + (int) ceil(max($timeout, 0) * 1000);
    }

    private static function now(): int
    {
        return (int) (hrtime(true) / 1e6);
    }
}
