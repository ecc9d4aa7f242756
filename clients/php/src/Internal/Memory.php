<?php

declare(strict_types=1);

namespace Ackline\Internal;

use Ackline\Ticket;

/**
 * The newest job that a client has added with each id, so that the id alone is enough to wait for it.
 *
 * @internal
 */
final class Memory
{
    private const REMEMBERED = 10_000;

    /** @var array<string, Target> */
    private array $targets = [];

    /** @param array<string, string> $fields Those of the XADD. */
    public function add(string $queue, array $fields, string $entryId): Target
    {
        $ticket = Ticket::of($fields, $entryId);
        if ($ticket->id === $ticket->entryId) {
            return new Target($ticket->id, $ticket);
        }
        $name = "$queue $ticket->id";
        $rival = ($this->targets[$name] ?? null)?->rivalOf($ticket);
        unset($this->targets[$name]);
        if (count($this->targets) >= self::REMEMBERED) {
            unset($this->targets[(string) array_key_first($this->targets)]);
        }
        return $this->targets[$name] = new Target($ticket->id, $ticket, $rival, !isset($fields['ackline.dedup_ttl']));
    }

    public function target(string $queue, string|Ticket $id): Target
    {
        return $id instanceof Ticket ? new Target($id->id, $id) : $this->targets["$queue $id"] ?? new Target($id);
    }
}
