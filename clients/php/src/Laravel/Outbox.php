<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Ackline\Internal\OutboxRow;
use Ackline\NewJob;
use Closure;
use Illuminate\Contracts\Container\Container;
use Illuminate\Database\Connection;
use Illuminate\Database\DatabaseManager;
use Illuminate\Database\DatabaseTransactionRecord;
use Illuminate\Database\DatabaseTransactionsManager;
use Illuminate\Support\Collection;
use RuntimeException;

/**
 * Writes jobs as rows, through one of the application's database connections.
 *
 * @internal
 */
final class Outbox
{
    private readonly Rollbacks $rollbacks;

    public function __construct(private readonly Container $container, private readonly string $name)
    {
        $this->rollbacks = $container->make(Rollbacks::class);
    }

    /** Returns the job's id. With that, a row that Laravel writes again after a lost connection is a duplicate. */
    public function add(string $queue, NewJob $job): string
    {
        $row = new OutboxRow($queue, $job);
        $connection = $this->connection();
        // Laravel's payloads are JSON, so there is no blob to bind.
        [$sql, $values] = $row->statement($connection->getDriverName());
        return $connection->insert($sql, $values)
            ? $row->ticket->id
            : throw new RuntimeException("the database connection \"$this->name\" has not written the job's row");
    }

    /** @param Closure(): void $writes */
    public function atomically(Closure $writes): void
    {
        $this->connection()->transaction($writes);
    }

    /** @param Closure(): void $undo It runs if the rows that have just been written are rolled back. */
    public function onRollback(Closure $undo): void
    {
        $this->rollbacks->add($this->connection(), $undo);
    }

    /** Whether the commit that Laravel would have a job wait for is that of another connection. */
    public function isInForeignTransaction(): bool
    {
        /** @var DatabaseTransactionsManager $manager */
        $manager = $this->container->make('db.transactions');
        /** @var Collection<int, DatabaseTransactionRecord> $open Laravel has renamed the method. */
        $open = method_exists($manager, 'getTransactions')
            ? $manager->getTransactions()
            : $manager->getPendingTransactions();
        $newest = $open->last();
        return $newest !== null && $newest->connection !== $this->connection()->getName();
    }

    /** It is looked up each time, since an application can replace a connection, as some do for each tenant. */
    private function connection(): Connection
    {
        /** @var DatabaseManager $databases */
        $databases = $this->container->make('db');
        return $databases->connection($this->name);
    }
}
