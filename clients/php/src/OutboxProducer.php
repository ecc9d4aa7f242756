<?php

declare(strict_types=1);

namespace Ackline;

use InvalidArgumentException;
use PDO;
use PDOException;

/** A Producer that can also add a job in the caller's own database transaction. */
interface OutboxProducer extends Producer
{
    /**
     * Writes a row of the table ackline_outbox, which becomes the job if its transaction commits. It needs no Redis.
     *
     * @throws PDOException whatever the connection's error mode is.
     * @throws InvalidArgumentException
     */
    public function enqueueIn(PDO $pdo, string $queue, NewJob $job): OutboxTicket;

    /**
     * Commit a row before you wait for its job.
     *
     * @throws WaitTimeout after $timeout seconds.
     * @throws UnknownOutcome
     */
    public function wait(string $queue, string|Ticket|OutboxTicket $id, float $timeout): Outcome;
}
