<?php

declare(strict_types=1);

namespace Ackline\Internal;

use Ackline\Internal\Redis\Refusal;
use Ackline\Internal\Redis\Store;
use Ackline\Outcome;
use Ackline\Ticket;
use Ackline\UnknownOutcome;
use DateTimeImmutable;
use Exception;

/**
 * The job whose outcome is wanted. It tells that from the outcomes of other jobs that have had its id.
 *
 * @internal
 */
final class Target
{
    /** Once a remembered job has been answered, its id can mean a later job again. */
    public bool $answered = false;
    /** Whether the last search could not see if the job is a duplicate. If it is not, its outcome can still come. */
    public bool $wasRefused = false;

    /**
     * @param string|null $rival An entry that the caller may mean too: it has this id, and another type or key.
     * @param bool $mayInfer Without the right to read the stream, an earlier outcome itself has to say whether the job
     *     is its duplicate.
     */
    public function __construct(
        public readonly string $id,
        private readonly ?Ticket $ticket = null,
        private readonly ?string $rival = null,
        private readonly bool $mayInfer = false,
    ) {
    }

    public function rivalOf(Ticket $next): ?string
    {
        if ($this->ticket === null || $this->answered) {
            return null;
        }
        return $next->isLike($this->ticket) ? $this->rival : $this->ticket->entryId;
    }

    /**
     * The outcome of the job, of its original if it is a duplicate, or of the job that has replaced it.
     *
     * @throws UnknownOutcome
     */
    public function search(Store $store, string $stream): ?Outcome
    {
        $read = static function (string $id) use ($store, $stream): ?Outcome {
            $json = $store->get("$stream:result:$id");
            return $json === null ? null : new Outcome($json);
        };
        $this->wasRefused = false;
        $ticket = $this->ticket;
        $outcome = $read($this->id);
        if ($ticket === null || $ticket->id === $ticket->entryId) {
            return $outcome;
        }
        if ($outcome !== null && self::isBefore($outcome->entryId, $ticket->entryId)) {
            // A job that is no duplicate deletes the earlier outcome before it leaves the stream.
            $isOpen = $ticket->replaces || !$ticket->isLike($outcome)
                || $this->mayBeNew($store, $stream, $ticket, $outcome);
            $outcome = $isOpen ? null : $read($this->id);
        }
        // This is read last, since a conflict is recorded before any later outcome of the id.
        $conflict = $read($ticket->entryId);
        if ($conflict !== null) {
            $this->answered = true;
            return $conflict;
        }
        if ($outcome === null) {
            return null;
        }
        if ($this->rival !== null && $read($this->rival) !== null) {
            $reason = 'this client has added that id with several types or keys, so pass a Ticket';
            throw new UnknownOutcome($this->id, $reason);
        }
        $wasAnswered = $this->answered;
        $this->answered = true;
        $isAlike = $outcome->entryId === $ticket->entryId || $ticket->isLike($outcome);
        if (self::isBefore($ticket->entryId, $outcome->firstEntryId) && !($wasAnswered && $isAlike)) {
            throw new UnknownOutcome($this->id, UnknownOutcome::OVERWRITTEN);
        }
        // If it is not alike, the job was a conflict whose own outcome has expired.
        return $isAlike ? $outcome : null;
    }

    private function mayBeNew(Store $store, string $stream, Ticket $ticket, Outcome $earlier): bool
    {
        $parts = explode('-', $ticket->entryId);
        [$time, $sequence] = [(int) $parts[0], (int) ($parts[1] ?? 0)];
        $before = $sequence > 0 ? "$time-" . ($sequence - 1) : ($time - 1) . '-18446744073709551615';
        try {
            return $store->entryAfter($stream, $before) === $ticket->entryId;
        } catch (Exception $error) {
            if (Refusal::code($error) !== 'NOPERM') {
                throw $error;
            }
            $this->wasRefused = !$this->mayInfer;
            return $this->wasRefused || !self::hadItsId($earlier, $time);
        }
    }

    /** By default, a success keeps its id for as long as its outcome is stored. */
    private static function hadItsId(Outcome $outcome, int $milliseconds): bool
    {
        /** @var array{finished_at: string} $members */
        $members = Json::decode($outcome->json);
        $finishedAt = (int) (new DateTimeImmutable($members['finished_at']))->format('Uv');
        return $outcome->succeeded() || $finishedAt > $milliseconds;
    }

    /** Entry ids are ordered as versions are: by their first number, and then by their second. */
    private static function isBefore(?string $entryId, ?string $other): bool
    {
        return version_compare($entryId ?? '0-0', $other ?? '0-0') === -1;
    }
}
