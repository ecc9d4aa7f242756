<?php

declare(strict_types=1);

namespace Ackline\Testing;

/**
 * The signals that no workflow has taken yet. Their jobs need not exist.
 *
 * @internal
 */
final class FakeSignals
{
    /** @var array<string, list<string>> Payloads as JSON, by their queue, job and name. */
    private array $payloads = [];
    /** @var array<string, true> */
    private array $seenIds = [];

    /** @param array<string, string> $fields */
    public function add(string $queue, array $fields): void
    {
        if (isset($fields['id'])) {
            if (isset($this->seenIds["$queue\n{$fields['id']}"])) {
                return;
            }
            $this->seenIds["$queue\n{$fields['id']}"] = true;
        }
        $address = self::address($queue, $fields['ackline.job'], $fields['ackline.signal']);
        $this->payloads[$address][] = $fields['payload'];
    }

    public function has(FakeJob $job, string $name): bool
    {
        return ($this->payloads[self::address($job->queue, $job->id, $name)] ?? []) !== [];
    }

    /** The oldest payload, as JSON. */
    public function take(FakeJob $job, string $name): ?string
    {
        $address = self::address($job->queue, $job->id, $name);
        return isset($this->payloads[$address]) ? array_shift($this->payloads[$address]) : null;
    }

    private static function address(string $queue, string $jobId, string $name): string
    {
        return "$queue\n$jobId\n$name";
    }
}
