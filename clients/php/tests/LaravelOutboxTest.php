<?php

declare(strict_types=1);

namespace Ackline\Tests;

use App\Jobs\NoOp;
use App\Jobs\Scripted;
use App\Jobs\Unique;
use App\Journal;
use Closure;
use DomainException;
use Illuminate\Database\Connection;
use Illuminate\Database\QueryException;
use Illuminate\Queue\Events\JobQueued;
use Illuminate\Support\Facades\Bus;
use Illuminate\Support\Facades\DB;
use Illuminate\Support\Facades\Event;
use Illuminate\Support\Facades\Queue;
use PDOException;
use PHPUnit\Framework\Attributes\DataProvider;

/** The outbox is on the database connection "shop". A test without a kind of database uses Postgres. */
final class LaravelOutboxTest extends LaravelCase
{
    private Database $database;
    private Connection $shop;

    protected function setUp(): void
    {
        $this->database = Database::fresh(Database::kinds()[$this->dataName()][0] ?? 'postgres');
        parent::setUp();
        $this->shop = DB::connection('shop');
        $this->shop->unprepared($this->database->schema());
    }

    protected function tearDown(): void
    {
        $this->shop->disconnect();
        parent::tearDown();
    }

    protected function variables(): array
    {
        return ['SHOP_DATABASE' => json_encode($this->database->settings())];
    }

    public static function kinds(): array
    {
        return Database::kinds();
    }

    /** @dataProvider kinds */
    #[DataProvider('kinds')]
    public function testEachWayToDispatchFollowsTheTransactionWhileRedisIsDown(string $kind): void
    {
        $this->rig->stopNewest();
        $dispatch = function (string $end): string {
            dispatch(new Scripted(["Zoë 😀\\' $end"]));
            Queue::bulk([new Scripted(["bulk $end"])]);
            Bus::batch([new Scripted(["batch $end"])])->finally(Journal::writer("finally $end"))->dispatch();
            Bus::chain([new Scripted(["first $end"]), new Scripted(["second $end"])])->dispatch();
            Queue::pushRaw($this->shop->table('ackline_outbox')->orderBy('seq')->skip(1)->value('payload'));
            Queue::later(3600, new Scripted(["later $end"]));
            return Queue::push(new NoOp());
        };
        $this->rollBack(fn () => $dispatch('lost'));
        self::assertSame(0, $this->database->rows(), $kind);
        $id = $this->shop->transaction(fn () => $dispatch('kept'));
        self::assertSame(7, $this->database->rows());

        $this->rig->startRedis($this->rig->port);
        $this->rig->startRelay($this->database);
        $this->work();

        $this->untilJournalHas('1 second kept');
        $steps = ["1 Zoë 😀\\'", '1 bulk', '1 batch', 'finally', '1 first', '1 bulk', '1 second'];
        self::assertSame(array_map(fn (string $step) => "$step kept", $steps), Journal::read());
        self::assertTrue($this->outcomeOf($id)->succeeded());
        self::assertSame(1, Queue::delayedSize());
    }

    public function testAJobThatWaitsForTheOutboxsOwnCommitIsWrittenBeforeIt(): void
    {
        config(['queue.connections.ackline.after_commit' => true]);
        $this->shop->transaction(function (): void {
            Queue::push(new NoOp());
            Queue::bulk([(new NoOp())->afterCommit()]);
            self::assertSame([2, 0], [$this->written(), $this->database->rows()]);
        });
        self::assertSame(2, $this->database->rows());
    }

    public function testAJobStillWaitsForTheCommitOfAnotherConnection(): void
    {
        $dispatch = function (): void {
            Queue::push((new NoOp())->afterCommit());
            Queue::bulk([(new NoOp())->afterCommit()]);
            self::assertSame(0, $this->written());
        };
        $this->rollBack($dispatch, DB::connection('orders'));
        DB::connection('orders')->transaction($dispatch);
        self::assertSame([2, []], [$this->database->rows(), $this->entries()]);
    }

    public function testBulkWritesAllOfItsRowsOrNone(): void
    {
        $this->shop->statement("ALTER TABLE ackline_outbox ADD CHECK (type NOT LIKE '%Scripted')");
        try {
            Queue::bulk([new NoOp(), new Scripted(['ok'])]);
            self::fail('the second row is refused');
        } catch (QueryException) {
            self::assertSame(0, $this->written());
        }
        $ids = [];
        Event::listen(JobQueued::class, function (JobQueued $event) use (&$ids): void {
            $ids[] = $event->id;
        });
        Queue::bulk([new NoOp(), new NoOp()]);
        $rows = $this->shop->table('ackline_outbox')->orderBy('seq')->pluck('fields');
        self::assertSame($ids, $rows->map(fn (string $fields) => json_decode($fields)->id)->all());
        self::assertCount(2, $ids);
    }

    /** @dataProvider kinds */
    #[DataProvider('kinds')]
    public function testAUniqueLockLastsExactlyIfItsRowDoes(string $kind): void
    {
        $this->rollBack(self::dispatchUnique(...));
        $this->rollBack(fn () => $this->shop->transaction(self::dispatchUnique(...)));
        $this->shop->transaction(function () use ($kind): void {
            $this->rollBack(self::dispatchUnique(...));
            $this->shop->transaction(self::dispatchUnique(...));
            self::assertSame(1, $this->written(), $kind);
            $this->rollBack(fn () => null);
            $this->rollBack(fn () => null, DB::connection('orders'));
        });
        $this->rollBack(fn () => null);
        self::dispatchUnique();
        self::assertSame(1, $this->database->rows());
    }

    public function testAUniqueLockOutlastsARollbackInACallbackOfItsCommit(): void
    {
        $this->shop->transaction(function (): void {
            $this->shop->afterCommit(fn () => $this->rollBack(fn () => null));
            self::dispatchUnique();
        });
        self::dispatchUnique();
        self::assertSame(1, $this->database->rows());
    }

    public function testAUniqueLockIsReleasedIfItsRowIsRefused(): void
    {
        $this->shop->statement('DROP TABLE ackline_outbox');
        try {
            self::dispatchUnique();
            self::fail('there is no table');
        } catch (QueryException) {
            $this->shop->unprepared($this->database->schema());
        }
        self::dispatchUnique();
        self::assertSame(1, $this->database->rows());
    }

    public function testATransactionThatIsTriedAgainAfterAFailedCommitKeepsItsUniqueJob(): void
    {
        $tries = 0;
        $this->shop->transaction(function () use (&$tries): void {
            self::dispatchUnique();
            if (++$tries === 1) {
                $this->spoilTheCommit();
            }
        }, 2);
        self::assertSame([2, 1], [$tries, $this->database->rows()]);
    }

    public function testAUniqueLockIsReleasedAtTheEndOfARequestWhoseCommitHasFailed(): void
    {
        try {
            $this->shop->transaction(fn () => [self::dispatchUnique(), $this->spoilTheCommit()]);
            self::fail('the commit fails');
        } catch (PDOException) {
            app()->terminate();
        }
        self::dispatchUnique();
        self::assertSame(1, $this->database->rows());
    }

    public function testAJobThatFailsAgainAfterQueueRetryIsStoredAgain(): void
    {
        $this->rig->startRelay($this->database);
        $this->work();
        $this->outcomeOf(Queue::push(new Scripted(['throw'], tries: 1)));

        self::assertSame(0, $this->artisan(['queue:retry', 'all'])[0]);

        $this->rig->until('it has failed again', fn () => count(Journal::read()) === 4);
        $this->rig->until('it has ended', fn () => Queue::size() === 0);
        self::assertSame(1, DB::table('failed_jobs')->count());
    }

    public function testTheSettingMustBeAName(): void
    {
        config(['queue.connections.ackline.outbox' => true]);
        $this->expectExceptionMessage('outbox must be the name of a database connection');
        Queue::push(new NoOp());
    }

    private static function dispatchUnique(): void
    {
        dispatch(new Unique(['ok']));
    }

    /** The rows that the application's own transaction sees. */
    private function written(): int
    {
        return $this->shop->table('ackline_outbox')->count();
    }

    private function rollBack(Closure $work, ?Connection $connection = null): void
    {
        try {
            ($connection ?? $this->shop)->transaction(fn () => [$work(), throw new DomainException()]);
        } catch (DomainException) {
            return;
        }
    }

    private function spoilTheCommit(): void
    {
        $this->shop->unprepared(<<<'END'
            CREATE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql
                AS 'BEGIN RAISE serialization_failure USING MESSAGE = ''deadlock detected''; END';
            CREATE TABLE spoiled (id int);
            CREATE CONSTRAINT TRIGGER spoil AFTER INSERT ON spoiled INITIALLY DEFERRED
                FOR EACH ROW EXECUTE FUNCTION spoil();
            INSERT INTO spoiled VALUES (1);
            END);
    }
}
