<?php

declare(strict_types=1);

namespace Ackline\Admin;

use Ackline\Internal\Api\Time;
use DateTimeImmutable;

/** A job in a list. */
final class JobSummary
{
    public readonly string $id;
    public readonly string $state;
    public readonly ?string $entryId;
    public readonly ?string $type;
    public readonly ?string $key;
    /** @var list<string> */
    public readonly array $tags;
    /** The first 200 bytes of its payload, if that is kept. */
    public readonly ?string $payloadPreview;
    public readonly int $attempts;
    public readonly ?DateTimeImmutable $enqueuedAt;
    public readonly ?DateTimeImmutable $dueAt;
    public readonly ?DateTimeImmutable $finishedAt;
    public readonly ?string $worker;
    /** Its last error. */
    public readonly ?string $error;

    /**
     * @internal
     * @param array<string, mixed> $members
     */
    public function __construct(array $members)
    {
        /**
         * @var array{
         *     id: string, state: string, entry_id?: ?string, type?: ?string, key?: ?string, attempts: int,
         *     enqueued_at?: ?string, due_at?: ?string, finished_at?: ?string, worker?: ?string, error?: ?string,
         *     tags?: list<string>, payload_preview?: ?string,
         * } $members
         */
        $this->id = $members['id'];
        $this->state = $members['state'];
        $this->entryId = $members['entry_id'] ?? null;
        $this->type = $members['type'] ?? null;
        $this->key = $members['key'] ?? null;
        $this->tags = $members['tags'] ?? [];
        $this->payloadPreview = $members['payload_preview'] ?? null;
        $this->attempts = $members['attempts'];
        $this->enqueuedAt = Time::orNull($members['enqueued_at'] ?? null);
        $this->dueAt = Time::orNull($members['due_at'] ?? null);
        $this->finishedAt = Time::orNull($members['finished_at'] ?? null);
        $this->worker = $members['worker'] ?? null;
        $this->error = $members['error'] ?? null;
    }
}
