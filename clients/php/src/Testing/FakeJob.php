<?php

declare(strict_types=1);

namespace Ackline\Testing;

use Ackline\Bytes;
use Ackline\Internal\Handler;
use Ackline\Internal\Json;
use Ackline\Outcome;
use JsonException;

/**
 * A job that a FakeClient was given, and what has happened to it.
 *
 * @phpstan-type JobToAdd array{queue: string, fields: array<string, string>, payload_base64?: string}
 */
final class FakeJob
{
    private const MAX_ATTEMPTS = 15;
    private const TIMEOUT_MS = 300_000;
    /** The worker takes "none" for 100 years. */
    private const NO_TIMEOUT_MS = 100 * 365 * 86_400_000;
    private const OPTIONS = [
        'type', 'payload', 'encoding', 'id', 'key', 'delay', 'run_at', 'expires_in', 'timeout', 'max_attempts',
        'batch', 'after_batch', 'reply_to', 'traceparent', 'tracestate',
        'ackline.priority', 'ackline.debounce', 'ackline.max_wait', 'ackline.replace', 'ackline.dedup_ttl',
        'ackline.backoff', 'ackline.max_backoff', 'ackline.at_most_once', 'ackline.tags',
    ];

    public readonly ?string $type;
    public readonly int $priority;
    /** @var list<string> */
    public readonly array $tags;
    /** The payload as a handler would get it, with JSON objects as arrays. */
    public readonly mixed $payload;
    /** It is null until the job has ended. */
    public ?Outcome $outcome = null;
    /** @var list<mixed> */
    public array $progress = [];
    /** @var list<array{level: string, message: string}> */
    public array $logs = [];
    /** Set it before draining to test how a job resumes. */
    public mixed $checkpoint = null;
    /** Set it before draining to have the job asked to stop. Any reason but "cancelled" holds for one run. */
    public ?string $cancelReason = null;
    /** The name of the signal that the job is suspended for, if it waits with no timeout. */
    public ?string $awaitedSignal = null;
    /** The error with which the job has disabled its key. It is then held, and has no outcome. */
    public ?string $heldReason = null;
    /** @internal */
    public int $attempt = 1;
    /** @internal */
    public bool $started = false;
    /** @internal How often it has continued as new. */
    public int $generation = 0;
    /** @internal Whether it stands for the job of an exported journal. */
    public bool $isReplay = false;
    /** @internal */
    public readonly Requests $requests;
    /**
     * @internal
     * @var list<JobToAdd> Those of its last run.
     */
    public array $followUps = [];
    /**
     * @internal
     * @var list<string> The batches that wait for it, including those of its duplicates and of what it replaced.
     */
    public array $batches;

    /**
     * @internal
     * @param array<string, string> $fields What the XADD would have held.
     * @param self|null $root For a child, the outermost workflow.
     */
    public function __construct(
        public readonly string $queue,
        public readonly string $id,
        public readonly array $fields,
        public readonly string $entryId,
        private readonly ?self $root = null,
    ) {
        $this->requests = new Requests();
        $this->batches = isset($fields['batch']) ? [$fields['batch']] : [];
        $this->type = $fields['type'] ?? null;
        $this->priority = (int) ($fields['ackline.priority'] ?? 0);
        $this->tags = isset($fields['ackline.tags']) ? explode(',', $fields['ackline.tags']) : [];
        try {
            $this->payload = Json::decode($fields['payload']);
        } catch (JsonException) {
            $this->payload = new Bytes($fields['payload']);
        }
    }

    /**
     * @internal
     * @param JobToAdd $job
     * @return array<string, string>
     */
    public static function fieldsOf(array $job): array
    {
        $bytes = isset($job['payload_base64']) ? ['payload' => (string) base64_decode($job['payload_base64'])] : [];
        return $job['fields'] + $bytes;
    }

    /**
     * The line with which the worker would start this job.
     *
     * @internal
     * @param array<string, int|string>|null $finishedBatch
     */
    public function line(?Handler $handler, ?array $finishedBatch): string
    {
        $timeout = $this->fields['timeout'] ?? $handler?->options['timeout'] ?? self::TIMEOUT_MS;
        $message = Json::encode([
            'op' => 'run',
            'run' => 1,
            'id' => $this->id,
            'queue' => $this->queue,
            'attempt' => $this->attempt,
            'max_attempts' => $this->maxAttempts($handler),
            'idempotency_key' => $this->idempotencyKey(),
            'meta' => array_diff_key($this->fields, array_flip(self::OPTIONS)),
            'checkpoint' => $this->checkpoint,
            'timeout_ms' => $timeout === 'none' ? self::NO_TIMEOUT_MS : (int) $timeout,
            'finished_batch' => $finishedBatch,
        ] + array_intersect_key($this->fields, array_flip(['type', 'key', 'batch', 'traceparent', 'tracestate'])));
        $payload = $this->payload instanceof Bytes || $handler?->takesOnlyBytes()
            ? '"payload_base64":"' . base64_encode($this->fields['payload']) . '"'
            : '"payload":' . $this->fields['payload'];
        return substr($message, 0, -1) . ",$payload}";
    }

    /** @internal */
    public function root(): self
    {
        return $this->root ?? $this;
    }

    /** @internal */
    public function idempotencyKey(): string
    {
        return "$this->queue:$this->id" . ($this->generation === 0 ? '' : "-$this->generation");
    }

    /** @internal */
    public function whyHeld(): string
    {
        return "the job $this->id is held, since it has disabled its key: $this->heldReason";
    }

    /** @internal */
    public function hasTakenItsId(): bool
    {
        return $this->outcome === null
            || ($this->outcome->succeeded() && ($this->fields['ackline.dedup_ttl'] ?? null) !== '0ms');
    }

    /** @internal */
    public function runsAtMostOnce(?Handler $handler): bool
    {
        $own = $this->fields['ackline.at_most_once'] ?? null;
        return $own === null ? ($handler?->options['at_most_once'] ?? false) === true : $own === 'true';
    }

    /** @internal */
    public function maxAttempts(?Handler $handler): int
    {
        return (int) ($this->fields['max_attempts'] ?? $handler?->options['max_attempts'] ?? self::MAX_ATTEMPTS);
    }
}
