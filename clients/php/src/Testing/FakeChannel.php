<?php

declare(strict_types=1);

namespace Ackline\Testing;

use Ackline\Internal\Channel;
use Ackline\Internal\Json;

/**
 * Plays the worker's part during one run, and writes what the job says into its record.
 *
 * @internal
 *
 * @phpstan-import-type StepRequest from FakeJournal
 * @phpstan-import-type SaveRequest from FakeJournal
 */
final class FakeChannel implements Channel
{
    /** @var list<string> */
    private array $inbox = [];

    public function __construct(private readonly FakeJob $job)
    {
        if ($job->cancelReason !== null) {
            $this->inbox[] = Json::encode(['op' => 'cancel', 'run' => 1, 'reason' => $job->cancelReason]);
        }
    }

    public function send(string $line): void
    {
        /** @var array<string, mixed> $message */
        $message = Json::decode($line);
        if ($message['op'] === 'progress') {
            $this->job->progress[] = $message['value'];
        } elseif ($message['op'] === 'log') {
            /** @var array{level: string, message: string} $message */
            $this->job->logs[] = ['level' => $message['level'], 'message' => $message['message']];
        } elseif ($message['op'] === 'checkpoint') {
            $this->job->checkpoint = $message['value'];
            $this->inbox[] = Json::encode(['op' => 'reply', 'run' => 1, 'request' => $message['request']]);
        } else {
            if ($message['op'] === 'save_step') {
                // With arrays, {} would be stored as [].
                $message['value'] = Json::member($line, 'value');
            }
            /** @var StepRequest|SaveRequest $message */
            $members = $this->job->journal->answer($this->job, $message);
            $this->inbox[] = "{\"op\":\"reply\",\"run\":1,\"request\":{$message['request']},$members}";
        }
    }

    public function receive(float $seconds): ?string
    {
        if ($this->inbox === []) {
            usleep(max(0, (int) ($seconds * 1e6)));
        }
        return array_shift($this->inbox);
    }
}
