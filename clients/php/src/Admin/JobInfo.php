<?php

declare(strict_types=1);

namespace Ackline\Admin;

use Ackline\Bytes;
use Ackline\Internal\Api\Api;
use Ackline\Internal\Api\Time;
use Ackline\Internal\Json;
use Ackline\Outcome;
use DateTimeImmutable;

/** A job as it stands. */
final class JobInfo
{
    public readonly string $id;
    public readonly string $state;
    public readonly ?string $entryId;
    public readonly ?string $type;
    public readonly ?string $key;
    /** The attempts that it has used. */
    public readonly int $attempts;
    /** A job that has ended has one only if it is dead, or with keep_payloads. */
    public readonly ?int $priority;
    public readonly ?DateTimeImmutable $enqueuedAt;
    public readonly ?DateTimeImmutable $dueAt;
    /** The worker that is running it. */
    public readonly ?string $worker;
    /** What its handler last reported, while it runs. */
    public readonly mixed $progress;
    /** With JSON objects as arrays, or Bytes. A job that has ended has one only if it is dead, or with keep_payloads. */
    public readonly mixed $payload;
    /** @var array<string, string> */
    public readonly array $meta;
    /** It is null until the job has ended. */
    public readonly ?Outcome $outcome;
    /** @var list<Setback> */
    public readonly array $history;
    /** @var list<LogLine> */
    public readonly array $log;

    /** @internal */
    public function __construct(string $json)
    {
        /**
         * @var array{
         *     id: string, state: string, entry_id: ?string, type: ?string, key: ?string, attempts: int, priority: ?int,
         *     enqueued_at: ?string, due_at: ?string, worker: ?string, progress: mixed, outcome: mixed,
         *     payload?: mixed, payload_base64?: string, meta?: array<string, string>,
         *     history?: list<array<string, mixed>>, log?: list<array<string, mixed>>,
         * } $members
         */
        $members = Api::decode($json);
        $this->id = $members['id'];
        $this->state = $members['state'];
        $this->entryId = $members['entry_id'];
        $this->type = $members['type'];
        $this->key = $members['key'];
        $this->attempts = $members['attempts'];
        $this->priority = $members['priority'];
        $this->enqueuedAt = Time::orNull($members['enqueued_at']);
        $this->dueAt = Time::orNull($members['due_at']);
        $this->worker = $members['worker'];
        $this->progress = $members['progress'];
        $this->payload = isset($members['payload_base64'])
            ? new Bytes((string) base64_decode($members['payload_base64']))
            : $members['payload'] ?? null;
        $this->meta = $members['meta'] ?? [];
        // Through arrays, an output's {} would become [].
        $this->outcome = isset($members['outcome']) ? new Outcome(Json::encode(Json::member($json, 'outcome'))) : null;
        $this->history = array_map(static fn (array $each) => new Setback($each), $members['history'] ?? []);
        $this->log = array_map(static fn (array $each) => new LogLine($each), $members['log'] ?? []);
    }
}
