<?php

declare(strict_types=1);

namespace Ackline;

use Ackline\Internal\Field;
use Ackline\Internal\Memory;
use Ackline\Internal\NewSignal;
use Ackline\Internal\OutboxRow;
use Ackline\Internal\Redis\BulkAdd;
use Ackline\Internal\Redis\Connection;
use Ackline\Internal\Redis\OwnConnection;
use Ackline\Internal\Redis\Prefix;
use Ackline\Internal\Redis\Refusal;
use Ackline\Internal\Redis\Store;
use Ackline\Internal\Target;
use Exception;
use InvalidArgumentException;
use PDO;
use Predis\ClientInterface;
use Redis;
use RedisCluster;

/** Adds jobs through your Redis client. That client's own key prefix, serializer and compression are not applied. */
final class Client implements OutboxProducer
{
    /** Waits are made of short steps, so that the Redis client's read timeout does not end them. */
    private const STEP_MS = 250;

    private readonly Connection $connection;
    private readonly Prefix $prefix;
    private readonly Memory $memory;

    /** @param string|null $prefix The workers' setting of that name. The default is ACKLINE_PREFIX, or "ackline". */
    public function __construct(Redis|RedisCluster|ClientInterface|Connection $redis, ?string $prefix = null)
    {
        $this->connection = $redis instanceof Connection ? $redis : Store::over($redis);
        $this->prefix = new Prefix($prefix);
        $this->memory = new Memory();
    }

    /**
     * A client for the Redis that the worker's variables name, such as ACKLINE_REDIS. It connects at its first use.
     *
     * @throws InvalidArgumentException if a variable cannot be used.
     */
    public static function fromEnvironment(?string $prefix = null): self
    {
        return new self(OwnConnection::fromEnvironment(), $prefix);
    }

    public function enqueue(string $queue, NewJob $job): string
    {
        return $this->submit($queue, $job)->id;
    }

    /** The same as enqueue(), but it returns a ticket with which any client can wait for exactly this job. */
    public function submit(string $queue, NewJob $job): Ticket
    {
        $entryId = $this->add($queue, $job->fields);
        $this->memory->add($queue, $job->fields, $entryId);
        return Ticket::of($job->fields, $entryId);
    }

    public function enqueueIn(PDO $pdo, string $queue, NewJob $job): OutboxTicket
    {
        $row = new OutboxRow($queue, $job);
        $row->insert($pdo);
        return $row->ticket;
    }

    public function enqueueMany(string $queue, iterable $jobs): array
    {
        $key = $this->prefix->key($queue);
        // Everything is collected first, so that a bad job is noticed before any is sent.
        $entries = array_map(static fn (NewJob $job): array => $job->fields, self::toList($jobs));
        $remember = fn (int $index, string $entryId): Target => $this->memory->add($queue, $entries[$index], $entryId);
        return BulkAdd::send($this->connection, $key, $entries, $remember);
    }

    public function enqueueAndWait(string $queue, NewJob $job, float $timeout): Outcome
    {
        if ($job->replyTo !== null) {
            throw new InvalidArgumentException('enqueueAndWait() sets replyTo itself; use enqueue() and wait()');
        }
        $deadline = self::deadline($timeout);
        $name = bin2hex(random_bytes(16));
        $entryId = $this->add($queue, $job->fields + ['reply_to' => $name]);
        $target = $this->memory->add($queue, $job->fields, $entryId);
        $outcome = $this->awaitReply($queue, $name, $deadline) ?? throw new WaitTimeout($queue, $target->id);
        $target->answered = true;
        return $outcome;
    }

    public function wait(string $queue, string|Ticket|OutboxTicket $id, float $timeout): Outcome
    {
        $deadline = self::deadline($timeout);
        if ($id instanceof OutboxTicket) {
            $name = $id->replyStream();
            if ($name !== null) {
                return $this->awaitReply($queue, $name, $deadline) ?? throw new WaitTimeout($queue, $id->id);
            }
            $id = $id->id;
        }
        $key = $this->prefix->key($queue);
        $target = $this->memory->target($queue, $id);
        Field::name('id', $target->id);
        $read = static fn (Store $store): ?Outcome => $target->search($store, $key);
        $pause = 2;
        while (true) {
            $outcome = $this->connection->run($read);
            if ($outcome !== null) {
                return $outcome;
            }
            $left = $deadline - self::now();
            if ($left <= 0) {
                throw $target->wasRefused
                    ? new UnknownOutcome($target->id, 'to see whether it is a duplicate, the Redis user needs +xread')
                    : new WaitTimeout($queue, $target->id);
            }
            usleep(min($pause, $left) * 1000);
            $pause = min($pause * 2, self::STEP_MS);
        }
    }

    public function signal(
        string $queue,
        string $jobId,
        string $name,
        mixed $payload = null,
        ?string $id = null,
        ?float $delay = null,
    ): void {
        $this->add($queue, NewSignal::fields($jobId, $name, $payload, $id, $delay));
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

    /** @param array<string, string> $fields */
    private function add(string $queue, array $fields): string
    {
        $key = $this->prefix->key($queue);
        $add = static fn (Store $store): string => $store->add($key, $fields);
        try {
            return $this->connection->run($add);
        } catch (Exception $error) {
            // After a failover, the old primary refuses the job, and a new connection finds the new one.
            return Refusal::code($error) === 'READONLY' ? $this->connection->run($add) : throw $error;
        }
    }

    private function awaitReply(string $queue, string $name, int $deadline): ?Outcome
    {
        $key = $this->prefix->key($queue) . ":reply:$name";
        do {
            // Redis takes 0 to mean forever.
            $step = max(1, min(self::STEP_MS, $deadline - self::now()));
            $reply = $this->connection->run(static fn (Store $store): ?string => $store->firstReply($key, $step));
            if ($reply !== null) {
                return new Outcome($reply);
            }
        } while (self::now() < $deadline);
        return null;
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
