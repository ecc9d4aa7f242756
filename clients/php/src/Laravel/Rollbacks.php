<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Closure;
use Illuminate\Contracts\Events\Dispatcher;
use Illuminate\Database\Connection;
use Illuminate\Database\DatabaseTransactionsManager;
use Illuminate\Database\Events\TransactionBeginning;
use Illuminate\Database\Events\TransactionCommitted;
use Illuminate\Database\Events\TransactionRolledBack;
use Illuminate\Foundation\Application;
use Illuminate\Queue\Events\JobExceptionOccurred;
use Illuminate\Queue\Events\JobProcessed;

/**
 * Calls functions when their transaction has ended without a commit. Laravel's own callbacks for that are missing in
 * its older versions, and do not run when the COMMIT itself fails, which DB::transaction() can follow with a new try.
 *
 * @internal
 */
final class Rollbacks
{
    /** @var array<int, array{connection: Connection, level: int, undo: Closure(): void}> */
    private array $pending = [];

    /** It should be made before the first transaction begins. */
    public function __construct(private readonly Application $app, Dispatcher $events)
    {
        $events->listen(TransactionBeginning::class, fn (TransactionBeginning $it) => $this->began($it->connection));
        $events->listen(TransactionCommitted::class, fn (TransactionCommitted $it) => $this->kept($it->connection));
        // A failed COMMIT raises no event, so the end of a job or of a request also looks for one.
        $endings = [TransactionRolledBack::class, JobProcessed::class, JobExceptionOccurred::class];
        $events->listen($endings, fn () => $this->undoEnded());
        $app->terminating(fn () => $this->undoEnded());
    }

    /** @param Closure(): void $undo */
    public function add(Connection $connection, Closure $undo): void
    {
        $level = $connection->transactionLevel();
        if ($level > 0) {
            $this->pending[] = ['connection' => $connection, 'level' => $level, 'undo' => $undo];
        }
    }

    private function began(Connection $connection): void
    {
        $this->undoEnded($connection);
        /** @var DatabaseTransactionsManager $manager */
        $manager = $this->app->make('db.transactions');
        // The application's callbacks come before TransactionCommitted, and can throw or begin another transaction.
        $manager->addCallback(fn () => $this->kept($connection));
    }

    /** What a savepoint had belongs to the transaction around it from now on. */
    private function kept(Connection $connection): void
    {
        $level = $connection->transactionLevel();
        foreach ($this->pending as $index => $each) {
            if ($each['connection'] === $connection && $level === 0) {
                unset($this->pending[$index]);
            } elseif ($each['connection'] === $connection) {
                $this->pending[$index] = ['level' => min($level, $each['level'])] + $each;
            }
        }
    }

    /** @param Connection|null $begun Its newest transaction is too new to have anything. */
    private function undoEnded(?Connection $begun = null): void
    {
        $ended = array_filter($this->pending, static fn (array $each): bool
            => $each['level'] > $each['connection']->transactionLevel() - (int) ($each['connection'] === $begun));
        $this->pending = array_diff_key($this->pending, $ended);
        foreach ($ended as $each) {
            rescue($each['undo']);
        }
    }
}
