<?php

declare(strict_types=1);

namespace Ackline\Internal;

use Ackline\PermanentFailure;
use JsonException;
use RuntimeException;

/**
 * The exchange with the worker during one run. A Job and its Workflow share it rather than refer to each other,
 * because a reference cycle would keep large payloads in memory until PHP's collector runs.
 *
 * @internal
 *
 * @phpstan-type Reply array{
 *     op: 'reply', run: int, request: int, line: string, error?: ?string,
 *     status?: 'ready'|'run'|'suspended', value?: mixed, step?: mixed,
 * }
 */
final class Run
{
    public ?string $cancelReason = null;
    /** Whether a request was answered with "suspended". The run must then end with "suspend". */
    public bool $suspended = false;
    private int $requests = 0;

    public function __construct(public readonly int $number, private readonly Channel $channel)
    {
    }

    /** @param string $members The message's other members, as JSON. */
    public function send(string $op, string $members): void
    {
        $line = "{\"op\":\"$op\",\"run\":$this->number,$members}";
        if (strlen($line) >= Channel::MAX_LINE) {
            throw new PermanentFailure("the $op is larger than 64 MiB");
        }
        $this->channel->send($line);
    }

    /**
     * Sends a request, and waits for its reply.
     *
     * @return Reply
     */
    public function request(string $op, string $members): array
    {
        $request = ++$this->requests;
        $this->send($op, "\"request\":$request,$members");
        do {
            $reply = $this->receive(60);
        } while (($reply['op'] ?? null) !== 'reply' || ($reply['request'] ?? null) !== $request);
        /** @var Reply $reply */
        if (isset($reply['error'])) {
            throw new RuntimeException("the $op failed: {$reply['error']}");
        }
        $this->suspended = $this->suspended || ($reply['status'] ?? null) === 'suspended';
        return $reply;
    }

    /** @return array<string, mixed>|null The next message and its "line". It is empty if it was about another run. */
    public function receive(float $seconds): ?array
    {
        $line = $this->channel->receive($seconds);
        if ($line === null) {
            return null;
        }
        try {
            /** @var array{op: string, run?: int, ...<string, mixed>} $message */
            $message = Json::decode($line);
        } catch (JsonException $error) {
            // A retry would be given the same stored value.
            throw new PermanentFailure("PHP cannot decode a stored result, output or signal: {$error->getMessage()}");
        }
        if (($message['run'] ?? null) !== $this->number) {
            return [];
        }
        if ($message['op'] === 'cancel') {
            /** @var array{op: 'cancel', run: int, reason: string} $message */
            $this->cancelReason ??= $message['reason'];
        }
        return ['line' => $line] + $message;
    }
}
