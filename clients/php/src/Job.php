<?php

declare(strict_types=1);

namespace Ackline;

use Ackline\Internal\Channel;
use Ackline\Internal\Checkpoint;
use Ackline\Internal\Json;
use Ackline\Internal\Run;
use Ackline\Internal\Workflow\CleanUp;
use Ackline\Internal\Workflow\Journal;
use InvalidArgumentException;
use JsonException;
use LogicException;
use Throwable;

/**
 * The job that a handler is running.
 *
 * @phpstan-import-type RunMessage from Channel
 */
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
    /**
     * @internal
     * @var array{cause: string, error?: ?string}|null In a final run, how the job has ended.
     */
    public readonly ?array $ended;
    /** @internal */
    public readonly string $entryId;
    /** @internal */
    public readonly Checkpoint $stored;

    private readonly Journal $journal;
    private readonly float $deadline;
    private readonly mixed $payload;
    private ?Workflow $workflow = null;
    private ?string $workflowRefusal = null;
    private bool $retiresProcess = false;

    /**
     * @internal
     * @param RunMessage $message The decoded $line.
     */
    public function __construct(
        array $message,
        private readonly string $line,
        private readonly Run $run,
        private readonly CleanUp $cleanUp,
    ) {
        $this->journal = new Journal($run);
        $this->id = $message['id'];
        $this->entryId = $message['entry_id'] ?? $this->id;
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
        $this->ended = $message['ended'] ?? null;
        $this->stored = new Checkpoint($run, $message['checkpoint'] ?? null);
        $this->deadline = self::now() + $message['timeout_ms'] / 1000;
        // @mago-expect analysis:possibly-false-argument Only strict decoding can fail.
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
                : Json::member($this->line, 'payload');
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
        while ($this->run->cancelReason === null && $this->run->receive(0) !== null) {
            continue;
        }
        return $this->run->cancelReason;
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
        while ($this->run->cancelReason === null && ($left = $end - self::now()) > 0) {
            $this->run->receive(min($left, 60));
        }
        $this->throwIfCancelled();
    }

    /** Shows any JSON of at most 4 KiB in `ackline job show`. */
    public function progress(mixed $value): void
    {
        $json = self::within('progress', Json::encode($value), 4 * 1024);
        $this->run->send('progress', "\"value\":$json");
    }

    /** What the job last saved. Only a failure that the handler itself reports clears it. */
    public function checkpoint(): mixed
    {
        return $this->stored->value;
    }

    /**
     * Returns once the value, of at most 1 MiB, is in Redis. Null deletes the checkpoint.
     *
     * @param mixed $value Null, a scalar, or arrays of those.
     * @throws InvalidValue
     */
    public function saveCheckpoint(mixed $value): void
    {
        $this->stored->saveValue(self::within('a checkpoint', Checkpoint::encode($value), 1024 * 1024));
    }

    /** @param 'debug'|'info'|'warn'|'error' $level */
    public function log(string $message, string $level = 'info'): void
    {
        if (!in_array($level, ['debug', 'info', 'warn', 'error'], true)) {
            throw new InvalidArgumentException('the level must be "debug", "info", "warn" or "error"');
        }
        if ($this->run->isInFork()) {
            file_put_contents('php://stderr', "$message\n");
            return;
        }
        $message = substr($message, 0, 1024 * 1024);
        $this->run->send('log', substr(Json::encodeLossy(['level' => $level, 'message' => $message]), 1, -1));
    }

    /** Adds a job in the step that records this one's success. The queue is this job's own by default. */
    public function followUp(NewJob $job, ?string $queue = null): void
    {
        $this->journal->refuseInsideStep('a follow-up');
        if ($this->cleanUp->hasStarted) {
            throw new PermanentFailure('a cancelled job adds no follow-ups; call the job from the clean-up instead');
        }
        if ($this->run->isInFork()) {
            throw new LogicException("a forked process cannot add a follow-up; only the job's own process can");
        }
        $this->run->followUps[] = $job->describe($queue ?? $this->queue);
    }

    /** The job's durable steps. */
    public function workflow(): Workflow
    {
        if ($this->workflowRefusal !== null) {
            throw new LogicException($this->workflowRefusal);
        }
        return $this->workflow ??= new Workflow($this->run, $this->journal, $this->cleanUp, $this->queue);
    }

    /** Has the worker replace this process when the run ends, however it ends. The process gets no further job. */
    public function retireProcess(): void
    {
        $this->retiresProcess = true;
    }

    /** @internal */
    public function exitIfInFork(?Throwable $thrown = null): void
    {
        $this->run->exitIfInFork($thrown);
    }

    /** @internal */
    public function refuseWorkflow(string $reason): void
    {
        $this->workflowRefusal = $reason;
    }

    /** @internal */
    public function retiresProcess(): bool
    {
        return $this->retiresProcess;
    }

    private static function within(string $what, string $json, int $limit): string
    {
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
