<?php

declare(strict_types=1);

namespace Ackline;

/** Names the job of one row of the outbox. `new OutboxTicket(...$members)` makes it again from its decoded JSON. */
final class OutboxTicket
{
    /**
     * @param bool $isIdChosen The id is the caller's, so other jobs can have it too.
     * @param string|null $replyTo The stream that then gets this job's outcome, unless the job has named its own.
     */
    public function __construct(
        public readonly string $id,
        public readonly bool $isIdChosen,
        public readonly ?string $replyTo,
    ) {
    }

    /**
     * The reply stream to wait on, or null if the id is enough.
     *
     * @internal
     * @throws UnknownOutcome
     */
    public function replyStream(): ?string
    {
        return $this->isIdChosen && $this->replyTo === null
            ? throw new UnknownOutcome($this->id, 'it has its own id and replyTo, so read its outcome from that stream')
            : $this->replyTo;
    }
}
