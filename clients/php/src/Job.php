<?php

declare(strict_types=1);

namespace Ackline;

use Ackline\Internal\Channel;
use Ackline\Internal\Field;
use Ackline\Internal\Json;
use InvalidArgumentException;
use JsonException;
use RuntimeException;

/** The job that a handler is running. */
final class Job
{
    public readonly string $id;
    public readonly ?string $type;
    public readonly string $queue;
    /** It counts from 1. */
    public readonly int $attempt;
    public readonly int $maxAttempts;
    public readonly ?string $key;
    /** It is the same in every attempt. */
    public readonly string $idempotencyKey;
    /** @var array<string, string> */
    public readonly array $meta;
    public readonly ?string $batch;
    /** @var array{name: string, succeeded: int, dead: int, cancelled: int, expired: int}|null */
    public readonly ?array $finishedBatch;
    public readonly ?string $traceparent;
    public readonly ?string $tracestate;

    private readonly int $run;
    private readonly float $deadline;
    private readonly mixed $payload;
    private mixed $checkpoint;
    private ?string $cancelReason = null;
    private int $requests = 0;
    private bool $retiresProcess = false;
    /** @var list<array{queue: string, fields: array<string, string>}> */
    private array $followUps = [];

    /**
     * @internal
     * @param array<string, mixed> $message The decoded $line.
     */
    public function __construct(array $message, private readonly string $line, private readonly Channel $channel)
    {
        $this->run = $message['run'];
        $this->id = $message['id'];
        $this->type = $message['type'] ?? null;
        $this->queue = $message['queue'];
        $this->attempt = $message['attempt'];
        $this->maxAttempts = $message['max_attempts'];
        $this->key = $message['key'] ?? null;
        $this->idempotencyKey = $message['idempotency_key'];
        $this->meta = $message['meta'];
        $this->batch = $message['batch'] ?? null;
        $this->finishedBatch = $message['finished_batch'] ?? null;
        $this->traceparent = $message['traceparent'] ?? null;
        $this->tracestate = $message['tracestate'] ?? null;
        $this->checkpoint = $message['checkpoint'] ?? null;
        $this->deadline = self::now() + $message['timeout_ms'] / 1000;
        $this->payload = isset($message['payload_base64'])
            ? new Bytes(base64_decode($message['payload_base64']))
            : $message['payload'] ?? null;
    }

    /** The decoded payload, or Bytes if it is not JSON. $associative is that of json_decode(). */
    public function payload(bool $associative = true): mixed
    {
        try {
            return $associative || !is_array($this->payload)
                ? $this->payload
                : Json::decode($this->line, false)->payload;
        } catch (JsonException $error) {
            throw new PermanentFailure("the payload cannot be decoded into objects: {$error->getMessage()}");
        }
    }

    /** How long the job has until its timeout. */
    public function secondsLeft(): float
    {
        return max(0.0, $this->deadline - self::now());
    }

    /** Why the job should stop: "timeout", "cancelled", "shutdown" or "lost". It is null otherwise, and never waits. */
    public function cancelReason(): ?string
    {
        while ($this->cancelReason === null && $this->receive(0) !== null) {
            continue;
        }
        return $this->cancelReason;
    }

    /** @throws Cancelled */
    public function throwIfCancelled(): void
    {
        $reason = $this->cancelReason();
        if ($reason !== null) {
            throw new Cancelled($reason);
        }
    }

    /** @throws Cancelled as soon as the job is asked to stop. */
    public function sleep(float $seconds): void
    {
        $end = self::now() + $seconds;
        while ($this->cancelReason === null && ($left = $end - self::now()) > 0) {
            $this->receive(min($left, 60));
        }
        $this->throwIfCancelled();
    }

    /** Shows any JSON of at most 4 KiB in `ackline job show`. */
    public function progress(mixed $value): void
    {
        $json = self::encodeWithin('progress', $value, 4 * 1024);
        $this->channel->send("{\"op\":\"progress\",\"run\":$this->run,\"value\":$json}");
    }

    /** What this attempt last saved, also before a crash, a deploy or a snooze. */
    public function checkpoint(): mixed
    {
        return $this->checkpoint;
    }

    /** Returns once the value, any JSON of at most 1 MiB, is in Redis. Null deletes the checkpoint. */
    public function saveCheckpoint(mixed $value): void
    {
        $json = self::encodeWithin('a checkpoint', $value, 1024 * 1024);
        $this->request('checkpoint', "\"value\":$json");
        $this->checkpoint = Json::decode($json);
    }

    /** @param 'debug'|'info'|'warn'|'error' $level */
    public function log(string $message, string $level = 'info'): void
    {
        if (!in_array($level, ['debug', 'info', 'warn', 'error'], true)) {
            throw new InvalidArgumentException('the level must be "debug", "info", "warn" or "error"');
        }
        $message = substr($message, 0, 1024 * 1024);
        $this->channel->send(
            Json::encodeLossy(['op' => 'log', 'run' => $this->run, 'level' => $level, 'message' => $message]),
        );
    }

    /** Adds a job in the step that records this one's success. The queue is this job's own by default. */
    public function followUp(NewJob $job, ?string $queue = null): void
    {
        if (!Field::isText($job->fields['payload'])) {
            throw new InvalidArgumentException("a follow-up's payload must be JSON or UTF-8 text");
        }
        $this->followUps[] = ['queue' => Field::queue($queue ?? $this->queue), 'fields' => $job->fields];
    }

    /** Has the worker replace this process when the run ends, however it ends. The process gets no further job. */
    public function retireProcess(): void
    {
        $this->retiresProcess = true;
    }

    /** @internal */
    public function retiresProcess(): bool
    {
        return $this->retiresProcess;
    }

    /**
     * @internal
     * @return list<array{queue: string, fields: array<string, string>}>
     */
    public function followUps(): array
    {
        return $this->followUps;
    }

    /** Sends a request, whose other members are given as JSON, and waits for its reply. */
    private function request(string $op, string $members): void
    {
        $request = ++$this->requests;
        $this->channel->send("{\"op\":\"$op\",\"run\":$this->run,\"request\":$request,$members}");
        do {
            $reply = $this->receive(60);
        } while (($reply['op'] ?? null) !== 'reply' || $reply['request'] !== $request);
        if (isset($reply['error'])) {
            throw new RuntimeException("the $op failed: {$reply['error']}");
        }
    }

    /** @return array<string, mixed>|null The next message, which is empty if it was about another run. */
    private function receive(float $seconds): ?array
    {
        $line = $this->channel->receive($seconds);
        if ($line === null) {
            return null;
        }
        $message = Json::decode($line);
        if (($message['run'] ?? null) !== $this->run) {
            return [];
        }
        if ($message['op'] === 'cancel') {
            $this->cancelReason ??= $message['reason'];
        }
        return $message;
    }

    private static function encodeWithin(string $what, mixed $value, int $limit): string
    {
        $json = Json::encode($value);
        if (strlen($json) > $limit) {
            throw new InvalidArgumentException("$what must be at most $limit bytes of JSON");
        }
        return $json;
    }

    private static function now(): float
    {
        return hrtime(true) / 1e9;
    }
}
