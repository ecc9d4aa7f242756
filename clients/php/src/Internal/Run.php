<?php

declare(strict_types=1);

namespace Ackline\Internal;

use Ackline\NewJob;
use Ackline\PermanentFailure;
use JsonException;
use LogicException;
use RuntimeException;
use Throwable;

/**
 * The exchange with the worker during one run. A Job and its Workflow share it rather than refer to each other,
 * because a reference cycle would keep large payloads in memory until PHP's collector runs.
 *
 * @internal
 *
 * @phpstan-import-type Description from NewJob
 * @phpstan-type Reply array{
 *     op: 'reply', run: int, request: int, line: string, error?: ?string,
 *     status?: 'ready'|'run'|'failed'|'suspended', value?: mixed, step?: mixed,
 * }
 */
final class Run
{
    public ?string $cancelReason = null;
    /** Whether a request was answered with "suspended". The run must then end with "suspend". */
    public bool $suspended = false;
    /** @var list<Description> */
    public array $followUps = [];
    private int $requests = 0;
    private readonly int|false $process;

    public function __construct(public readonly int $number, private readonly Channel $channel)
    {
        $this->process = getmypid();
    }

    /** Whether this is a child that the handler has forked. It shares the socket, but the run is its parent's. */
    public function isInFork(): bool
    {
        return getmypid() !== $this->process;
    }

    /** Ends a child that has left the handler, before it can end the run or take the next job. */
    public function exitIfInFork(?Throwable $thrown = null): void
    {
        if (!$this->isInFork()) {
            return;
        }
        if ($thrown !== null) {
            $error = get_debug_type($thrown) . ": {$thrown->getMessage()}\n" . Trace::of($thrown);
            file_put_contents('php://stderr', "A forked process has thrown $error\n");
        }
        exit($thrown === null ? 0 : 1);
    }

    /** @param string $members The message's other members, as JSON. */
    public function send(string $op, string $members = ''): void
    {
        if ($this->isInFork()) {
            throw new LogicException("a forked process cannot send a $op; only the job's own process can");
        }
        $line = "{\"op\":\"$op\",\"run\":$this->number" . ($members === '' ? '}' : ",$members}");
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
    public function request(string $op, string $members = ''): array
    {
        $request = ++$this->requests;
        $this->send($op, "\"request\":$request" . ($members === '' ? '' : ",$members"));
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
        if ($this->isInFork()) {
            usleep(max(0, (int) ($seconds * 1e6)));
            return null;
        }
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
