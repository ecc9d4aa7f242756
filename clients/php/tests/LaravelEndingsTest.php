<?php

declare(strict_types=1);

namespace Ackline\Tests;

use App\Jobs\NoOp;
use App\Jobs\Scripted;
use App\Jobs\Unique;
use App\Jobs\UniqueUntilProcessing;
use App\Jobs\UniqueWithModel;
use App\Journal;
use App\Order;
use Illuminate\Queue\CallQueuedHandler;
use Illuminate\Queue\InvalidPayloadException;
use Illuminate\Queue\Middleware\WithoutOverlapping;
use Illuminate\Support\Facades\Artisan;
use Illuminate\Support\Facades\Bus;
use Illuminate\Support\Facades\Cache;
use Illuminate\Support\Facades\DB;
use Illuminate\Support\Facades\Queue;
use PHPUnit\Framework\Attributes\DataProvider;

/** However Ackline ends a job or a run, Laravel learns of it. */
final class LaravelEndingsTest extends LaravelCase
{
    public function testACancelOrAClearFreesAUniqueJobsLock(): void
    {
        $admin = $this->admin();
        $dispatch = function (): array {
            dispatch(new Unique(['ok']))->delay(3600);
            dispatch(new UniqueUntilProcessing(['ok']))->delay(3600);
            $this->rig->until('both are scheduled', fn () => Queue::delayedSize() === 2);
            return array_column([...$this->admin()->jobs('default', 'scheduled')], 'id');
        };
        $this->work();
        foreach ($dispatch() as $id) {
            $admin->cancel('default', $id);
            self::assertSame('cancelled', $this->outcomeOf($id)->state);
        }
        $ids = $dispatch();
        $admin->clear('default');
        array_map($this->outcomeOf(...), $ids);
        $dispatch();

        self::assertSame(array_fill(0, 4, 'failed Cancelled'), Journal::read());
        self::assertSame(0, DB::table('failed_jobs')->count());
    }

    public function testABatchEndsWhenItsJobsAreCleared(): void
    {
        $jobs = [new Scripted(['a']), new Scripted(['b'])];
        $batch = Bus::batch($jobs)->finally(Journal::writer('finally'))->dispatch();
        Queue::push(new Scripted(['not in the batch']));
        self::assertSame(3, Queue::clear('default'));
        $this->work();
        $this->rig->until('the queue is empty', fn () => Queue::size() === 0);

        self::assertSame(['failed Cancelled', 'finally', 'failed Cancelled'], Journal::read());
        self::assertSame(2, $batch->fresh()->failedJobs);
    }

    public function testAJobWhoseModelIsGoneStillFreesItsLockAndItsBatch(): void
    {
        if (!method_exists(CallQueuedHandler::class, 'ensureSuccessfulBatchJobIsRecordedForMissingModel')) {
            self::markTestSkipped('this Laravel names the lock and the batch only inside the job');
        }
        DB::statement('CREATE TABLE orders (id INTEGER PRIMARY KEY)');
        $order = Order::create();
        dispatch(new UniqueWithModel($order));
        $batch = Bus::batch([new UniqueWithModel($order)])->dispatch();
        $order->delete();
        Queue::clear('default');
        $this->work();
        $this->rig->until('the queue is empty', fn () => Queue::size() === 0);

        self::assertSame(1, $batch->fresh()->failedJobs);
        dispatch(new UniqueWithModel(Order::create()))->delay(3600);
        self::assertSame(1, Queue::size());
    }

    public function testOnlyAJobThatHasToHearOfACancelWaitsForAWorker(): void
    {
        $admin = $this->admin();
        $plain = Queue::push(new NoOp());
        Bus::chain([new NoOp(), new NoOp()])->catch(Journal::writer('caught'))->dispatch();
        foreach ($admin->jobs('default', 'waiting') as $job) {
            $admin->cancel('default', $job->id);
        }
        self::assertSame(['cancelled', 1], [$admin->job('default', $plain)->state, Queue::size()]);
        $this->work();
        $this->untilJournalHas('caught');
    }

    public function testAListenerThatThrowsDoesNotKeepACancelFromLaravel(): void
    {
        $this->admin()->cancel('default', $id = Queue::push(new Scripted(['ok'])));
        $this->work(environment: ['BREAK_PROCESSING' => '1']);
        self::assertSame(['cancelled', ['failed Cancelled']], [$this->outcomeOf($id)->state, Journal::read()]);
    }

    public static function cancelledRuns(): array
    {
        return [
            'it stops' => ['wait for the gate', 'failed Cancelled', 0],
            'it is killed' => ['hang', 'failed Cancelled', 0],
            'it fails by itself' => ['throw when stopped', 'failed RuntimeException', 1],
        ];
    }

    /** @dataProvider cancelledRuns */
    #[DataProvider('cancelledRuns')]
    public function testARunningJobThatIsCancelledFailsOnce(string $step, string $failure, int $rows): void
    {
        $this->work(environment: ['ACKLINE_KILL_AFTER' => $step === 'hang' ? '100ms' : '10s']);
        $id = Queue::push($job = self::exclusive([$step]));
        $this->untilJournalHas("1 $step");
        $this->admin()->cancel('default', $id);

        self::assertSame('cancelled', $this->outcomeOf($id)->state);
        self::assertSame([["1 $step", $failure], $rows], [Journal::read(), DB::table('failed_jobs')->count()]);
        self::assertTrue(Cache::lock($job->middleware[0]->getLockKey($job))->get());
    }

    public function testAJobThatADeployCutsOffGetsItsOverlapLockBack(): void
    {
        $this->work();
        $id = Queue::push(self::exclusive(['hang once'], timeout: 120));
        $this->untilJournalHas('1 hang once');
        $this->rig->stopNewest();
        $this->work();

        self::assertSame('succeeded', $this->outcomeOf($id)->state);
        self::assertSame(['1 hang once', '1 hang once'], Journal::read());
        self::assertStringContainsString("longer than the worker's grace", $this->rig->output());
    }

    public function testAJobThatStopsForADeployKeepsItsOnlyTry(): void
    {
        $this->work();
        $id = Queue::push(new Scripted(['wait for the gate']));
        $this->untilJournalHas('1 wait for the gate');
        $this->rig->stopNewest();
        touch(storage_path('gate'));
        $this->work();

        self::assertSame('succeeded', $this->outcomeOf($id)->state);
        self::assertSame(['1 wait for the gate', '1 wait for the gate'], Journal::read());
    }

    public function testACrashOrATimeoutFreesTheOverlapLock(): void
    {
        $this->work();
        $this->outcomeOf(Queue::push(self::exclusive(['crash', 'hang', 'crash'], tries: 3, timeout: 1)));
        $this->outcomeOf(Queue::push(self::exclusive(['ok'])));
        self::assertSame(
            ['1 crash', '2 hang', '3 crash', 'failed MaxAttemptsExceededException', '1 ok'],
            Journal::read(),
        );
    }

    public function testAnOverlapLockThatAnotherJobHasTakenIsLeftAlone(): void
    {
        $this->work(environment: ['ACKLINE_BACKOFF' => '1h']);
        $id = Queue::push($job = self::exclusive(['crash', 'ok'], tries: 2));
        $admin = $this->admin();
        $this->rig->until('it has crashed', fn () => $admin->job('default', $id)->state === 'retrying');
        $theirs = Cache::lock($job->middleware[0]->getLockKey($job));
        $theirs->forceRelease();
        $theirs->get();
        $admin->retry('default', $id);

        $this->outcomeOf($id);
        self::assertSame(['1 crash', 'failed MaxAttemptsExceededException'], Journal::read());
        self::assertTrue($theirs->release());
    }

    public function testATimeoutInsideATransactionIsRecorded(): void
    {
        $batch = Bus::batch([new Scripted(['hang in a transaction'], timeout: 1)])->dispatch();
        $this->work();
        $this->rig->until('the queue is empty', fn () => Queue::size() === 0);

        self::assertSame(['1 hang in a transaction', self::timedOut()], Journal::read());
        self::assertSame([1, 1], [DB::table('failed_jobs')->count(), $batch->fresh()->failedJobs]);
        self::assertSame([$batch->id], DB::table('job_batches')->pluck('id')->all());
    }

    public function testAJobWhoseFailedMethodCrashesStillEnds(): void
    {
        $this->work();
        self::assertSame('dead', $this->outcomeOf(Queue::push(new Scripted(['crash in failed() too'])))->state);
        self::assertSame(['1 crash in failed() too', 'failed MaxAttemptsExceededException'], Journal::read());
    }

    public function testADeadJobThatAcklineRetriesStartsAfresh(): void
    {
        $this->work();
        $id = Queue::push(new Scripted(['release', 'hang'], tries: 2, timeout: 1));
        $this->outcomeOf($id);
        // Otherwise the driver would take the job for one that queue:retry has just added, and wait for its row to go.
        Artisan::call('queue:flush');
        $this->admin()->retry('default', $id);
        $this->rig->until('it has failed again', fn () => DB::table('failed_jobs')->count() === 1);

        $life = ['1 release', '2 hang', self::timedOut()];
        self::assertSame([...$life, ...$life], Journal::read());
    }

    public function testAJobOverMaxPayloadIsRefusedAndHoldsNothing(): void
    {
        config(['queue.connections.ackline.max_payload' => '4 KiB']);
        $steps = [str_repeat('x', 4096)];
        $dispatches = [
            fn () => dispatch(new Unique($steps)) && true,
            fn () => DB::transaction(fn () => Bus::dispatch((new Scripted($steps))->afterCommit())),
            fn () => Bus::batch([new Scripted(['ok']), new Scripted($steps)])->dispatch(),
            fn () => Queue::pushRaw(json_encode(['job' => 'a', 'data' => $steps])),
        ];
        foreach ($dispatches as $dispatch) {
            try {
                $dispatch();
                self::fail('the job was not refused');
            } catch (InvalidPayloadException $refusal) {
                self::assertStringContainsString('max_payload is 4096', $refusal->getMessage());
            }
        }
        self::assertSame([0, 0], [Queue::size(), DB::table('job_batches')->count()]);
        dispatch(new Unique(['ok']));
        self::assertSame(1, Queue::size());
    }

    public function testTheLimitIsTheWorkersByDefault(): void
    {
        [$status, $output] = $this->artisan(['dispatch:no-op'], ['ACKLINE_MAX_PAYLOAD' => '0.1kB']);
        self::assertSame(1, $status);
        self::assertStringContainsString('max_payload is 100', $output);

        $this->expectExceptionMessage('max_payload is 8388608');
        Queue::push(new Scripted([str_repeat('x', 8 << 20)]));
    }

    private static function exclusive(array $steps, mixed ...$options): Scripted
    {
        return (new Scripted($steps, ...$options))->through([new WithoutOverlapping('printer')]);
    }
}
