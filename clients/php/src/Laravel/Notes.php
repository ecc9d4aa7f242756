<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Ackline\Job;
use Closure;
use RuntimeException;

/**
 * What one run of a job has to tell the next. It is stored with the job's checkpoint.
 *
 * @internal
 *
 * @phpstan-type Stored array{
 *     releases?: int, locks?: array<string, string>, failure?: array{attempt: int, reason: string},
 * }
 */
final class Notes
{
    public function __construct(private readonly Job $run)
    {
        $failure = $this->read()['failure'] ?? null;
        // `ackline dead retry` starts the job afresh, but may leave its checkpoint.
        if ($failure !== null && $run->ended === null && $run->attempt <= $failure['attempt']) {
            $run->stored->saveNotes([]);
        }
    }

    /** The tries that Laravel counts, and that were no attempts in Ackline. */
    public function releases(): int
    {
        return $this->read()['releases'] ?? 0;
    }

    public function countRelease(): bool
    {
        return $this->write('releases', $this->releases() + 1);
    }

    /** @return array<string, string> The owner of each cache lock that the job has held. */
    public function locks(): array
    {
        return $this->read()['locks'] ?? [];
    }

    /** @param array<string, string> $locks */
    public function noteLocks(array $locks): void
    {
        $this->write('locks', $locks);
    }

    /** Why Laravel has already failed the job. The worker may still run it again after a timeout or a cancel. */
    public function failure(): ?string
    {
        return $this->read()['failure']['reason'] ?? null;
    }

    public function noteFailure(string $reason): void
    {
        $this->write('failure', ['attempt' => $this->run->attempt, 'reason' => $reason]);
    }

    /** An exception clears a handler's checkpoint, and the worker leaves that to a program that retries by itself. */
    public function clearOwnCheckpoint(): void
    {
        if ($this->run->checkpoint() !== null) {
            $this->tryTo('clear the checkpoint', fn () => $this->run->saveCheckpoint(null));
        }
    }

    /** @return Stored */
    private function read(): array
    {
        /** @var Stored */
        return $this->run->stored->notes;
    }

    private function write(string $name, mixed $value): bool
    {
        $notes = [$name => $value] + $this->run->stored->notes;
        return $this->tryTo("note the job's $name", fn () => $this->run->stored->saveNotes($notes));
    }

    /** A Redis that is full or away must not change what Laravel decides about the job. */
    private function tryTo(string $what, Closure $save): bool
    {
        try {
            $save();
            return true;
        } catch (RuntimeException $error) {
            $this->run->log("Cannot $what: {$error->getMessage()}", 'warn');
            return false;
        }
    }
}
