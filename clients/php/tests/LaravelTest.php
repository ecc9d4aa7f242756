<?php

declare(strict_types=1);

namespace Ackline\Tests;

use Ackline\Client;
use Ackline\Outcome;
use App\Jobs\Announce;
use App\Jobs\NoOp;
use App\Jobs\Scripted;
use App\Journal;
use Illuminate\Contracts\Console\Kernel;
use Illuminate\Support\Facades\Artisan;
use Illuminate\Support\Facades\Bus;
use Illuminate\Support\Facades\DB;
use Illuminate\Support\Facades\Queue;
use PHPUnit\Framework\TestCase;

/** This process dispatches, and `artisan ackline:work` runs the jobs under the real worker. */
final class LaravelTest extends TestCase
{
    private Rig $rig;
    /** @var array<string, string> */
    private array $environment;

    protected function setUp(): void
    {
        $this->rig = new Rig();
        $this->environment = ['APP_STORAGE' => $this->rig->folder, 'REDIS_PORT' => "{$this->rig->port}"];
        foreach ($this->environment as $name => $value) {
            putenv("$name=$value");
        }
        touch("{$this->rig->folder}/database.sqlite");
        (require __DIR__ . '/laravel/bootstrap/app.php')->make(Kernel::class)->bootstrap();
        restore_error_handler();
        restore_exception_handler();
        // Laravel 8 is older than some of PHP's deprecations.
        error_reporting(E_ALL & ~E_DEPRECATED);
        DB::statement('CREATE TABLE failed_jobs
            (id INTEGER PRIMARY KEY, uuid TEXT UNIQUE, connection, queue, payload, exception, failed_at)');
    }

    protected function tearDown(): void
    {
        $this->rig->stop();
    }

    /** Each has a job's arguments, and the journal that it leaves. */
    public static function lives(): array
    {
        $thrown = 'failed RuntimeException';
        $exceeded = 'failed MaxAttemptsExceededException';
        return [
            'encrypted' => [[['ok'], 'shouldBeEncrypted' => true], ['1 ok']],
            'one try by default' => [[['throw']], ['1 throw', $thrown]],
            'tries' => [[['throw'], 'tries' => 3], ['1 throw', '2 throw', '3 throw', $thrown]],
            'a retry succeeds' => [[['throw', 'release', 'ok'], 'tries' => 3], ['1 throw', '2 release', '3 ok']],
            'a release spends a try' => [[['release'], 'tries' => 2], ['1 release', '2 release', $exceeded]],
            'durable steps are refused' => [[['sleep durably']], ['1 sleep durably', 'failed LogicException']],
            'fail()' => [[['fail'], 'tries' => 5], ['1 fail', $thrown]],
            'maxExceptions' => [
                [['release', 'throw'], 'tries' => 0, 'maxExceptions' => 2],
                ['1 release', '2 throw', '3 throw', $thrown],
            ],
            'retryUntil overrides tries' => [
                [['throw', 'throw', 'ok'], 'tries' => 1, 'retryUntil' => time() + 3600],
                ['1 throw', '2 throw', '3 ok'],
            ],
            'retryUntil has passed' => [[['ok'], 'retryUntil' => time() - 5], [$exceeded]],
            'timeouts' => [[['hang'], 'tries' => 2, 'timeout' => 1], ['1 hang', '2 hang', $exceeded]],
            'failOnTimeout' => [
                [['hang', 'ok'], 'tries' => 5, 'timeout' => 1, 'failOnTimeout' => true],
                ['1 hang', $exceeded],
            ],
            'a crash is retried' => [[['crash', 'ok'], 'tries' => 2], ['1 crash', '2 ok']],
            'the last try crashes' => [[['crash'], 'tries' => 1], ['1 crash', $exceeded]],
        ];
    }

    /** @dataProvider lives */
    public function testLaravelDecidesTheJobsFate(array $arguments, array $journal): void
    {
        $this->work();
        $outcome = $this->outcomeOf(Queue::push(new Scripted(...$arguments)));

        $failed = str_starts_with(end($journal), 'failed');
        self::assertSame($journal, Journal::read());
        self::assertSame($failed ? 'dead' : 'succeeded', $outcome->state);
        self::assertSame((int) $failed, DB::table('failed_jobs')->count());
        self::assertSame([], $this->rig->redis()->keys('ackline-laravel:*'));
    }

    public function testTheCommandsOptionsAreTheDefaults(): void
    {
        $this->work(['--tries=2', '--timeout=1']);
        $this->outcomeOf(Queue::push(new Scripted(['hang', 'throw'])));
        self::assertSame(['1 hang', '2 throw', 'failed RuntimeException'], Journal::read());
    }

    public function testTheWorkersTimeoutAlsoReachesFailed(): void
    {
        $this->work(environment: ['ACKLINE_TIMEOUT' => '2s']);
        self::assertSame('dead', $this->outcomeOf(Queue::push(new Scripted(['hang'])))->state);
        self::assertSame(['1 hang', 'failed MaxAttemptsExceededException'], Journal::read());
    }

    public function testAJobThatTheWorkerHasToKillStillReachesFailed(): void
    {
        $this->work(environment: ['ACKLINE_TIMEOUT' => '2s', 'ACKLINE_KILL_AFTER' => '100ms']);
        self::assertSame('dead', $this->outcomeOf(Queue::push(new Scripted(['hang past the alarm'])))->state);
        self::assertSame(['1 hang past the alarm', 'failed MaxAttemptsExceededException'], Journal::read());
    }

    public function testTheJobAfterATimeoutKeepsItsOnlyTry(): void
    {
        Queue::push(new Scripted(['hang'], timeout: 1));
        $id = Queue::push(new Scripted(['ok']));
        $this->work(environment: ['REDIS_CLIENT' => 'predis']);
        $outcome = $this->outcomeOf($id);
        self::assertSame(['succeeded', 1], [$outcome->state, $outcome->attempts]);
        $this->rig->until('both have ended', fn () => $this->rig->redis()->xLen('ackline:{default}:dead') === 1);
        self::assertSame(['1 hang', 'failed MaxAttemptsExceededException', '1 ok'], Journal::read());
    }

    public function testDelaysBackoffsAndReleasesAreScheduled(): void
    {
        $this->work();
        $ids = [
            Bus::dispatch((new Scripted(['ok']))->delay(now()->addHour())),
            Queue::push(new Scripted(['throw'], tries: 5, backoff: [0, 3600])),
            Queue::push(new Scripted(['release for an hour'], tries: 5)),
        ];
        foreach ($ids as $id) {
            $due = $this->rig->until('the job is parked', function () use ($id): ?int {
                $due = strtotime($this->rig->show($id)['due_at'] ?? 'now');
                return $due > time() + 60 ? $due : null;
            });
            self::assertEqualsWithDelta(time() + 3600, $due, 300);
        }
        self::assertEqualsCanonicalizing(['1 throw', '2 throw', '1 release for an hour'], Journal::read());
    }

    public function testChainsAndMiddlewareThroughPredis(): void
    {
        $this->work(environment: ['REDIS_CLIENT' => 'predis']);
        Bus::chain([(new Scripted(['first']))->through([new Announce()]), new Scripted(['second'])])->dispatch();
        $this->rig->until('the chain ends', fn () => count(Journal::read()) === 4);
        self::assertSame(['before', '1 first', 'after', '1 second'], Journal::read());
    }

    public function testBatchesAndClosures(): void
    {
        DB::statement('CREATE TABLE job_batches (id, name, total_jobs INTEGER, pending_jobs INTEGER,
            failed_jobs INTEGER, failed_job_ids, options, cancelled_at, created_at INTEGER, finished_at)');
        Bus::batch([new Scripted(['a']), new Scripted(['b'])])
            ->then(Journal::writer('then'))
            ->dispatch();
        $id = Queue::push(Journal::writer('closure'));
        $this->work();
        $this->outcomeOf($id);
        self::assertSame(['1 a', '1 b', 'then', 'closure'], Journal::read());
    }

    public function testEvents(): void
    {
        $this->work(environment: ['RECORD_EVENTS' => '1']);
        $this->outcomeOf(Queue::push(new NoOp()));
        $this->outcomeOf(Queue::push(new Scripted(['throw'])));
        self::assertSame([
            'JobProcessing', 'JobProcessed',
            'JobProcessing', '1 throw', 'failed RuntimeException', 'JobFailed', 'JobExceptionOccurred',
        ], Journal::read());
    }

    public function testAFailedJobIsStoredReportedAndCanBeRetried(): void
    {
        $this->work();
        $outcome = $this->outcomeOf(Queue::push(new Scripted(['throw'])));
        self::assertStringContainsString('RuntimeException: out of paper', $outcome->error);
        self::assertStringContainsString('out of paper', file_get_contents(storage_path('laravel.log')));

        Artisan::call('queue:retry', ['id' => ['all']]);
        $this->rig->until('it fails again', fn () => count(Journal::read()) === 4);
        self::assertSame('1 throw', Journal::read()[2]);
    }

    public function testAfterCommit(): void
    {
        DB::beginTransaction();
        Bus::dispatch((new NoOp())->afterCommit());
        DB::rollBack();
        DB::transaction(function (): void {
            Bus::dispatch((new NoOp())->afterCommit());
            self::assertSame(0, Queue::size());
        });
        self::assertSame(1, Queue::size());
        self::assertSame(['ackline:{default}'], $this->rig->redis()->keys('*'));
    }

    public function testMaintenanceModeSpendsNoTry(): void
    {
        mkdir(storage_path('framework'));
        touch(storage_path('framework/down'));
        $this->work();
        $id = Queue::push(new Scripted(['ok']));
        $this->rig->until('it is snoozed', fn () => ($this->rig->show($id)['state'] ?? null) === 'retrying');
        self::assertSame([], Journal::read());

        unlink(storage_path('framework/down'));
        $this->outcomeOf($id);
        self::assertSame(['1 ok'], Journal::read());
    }

    public function testQueueRestartReplacesAnIdleProcessBeforeItsNextJob(): void
    {
        $this->work();
        $before = $this->pidOfAJob();
        self::assertSame($before, $this->pidOfAJob(delay: 2));

        Artisan::call('queue:restart');
        $after = $this->pidOfAJob(delay: 2);
        self::assertNotSame($before, $after);
        self::assertSame($after, $this->pidOfAJob());
        $this->rig->until('the old process has exited', fn () => !posix_kill($before, 0));
    }

    public function testTheCacheIsReadOnceASecondAndItsFailureCostsNoTry(): void
    {
        $ids = array_map(fn () => Queue::push(new NoOp()), range(1, 100));
        $started = microtime(true);
        $this->work(environment: ['BREAK_CACHE' => '1']);
        foreach ($ids as $id) {
            $outcome = $this->outcomeOf($id);
            self::assertSame(['succeeded', 1], [$outcome->state, $outcome->attempts]);
        }
        $reads = count(Journal::read());
        self::assertGreaterThanOrEqual(2, $reads);
        self::assertLessThanOrEqual(2 + microtime(true) - $started, $reads);
    }

    public function testALostConnectionReplacesTheProcess(): void
    {
        $this->work();
        $before = $this->pidOfAJob();
        self::assertSame('dead', $this->outcomeOf(Queue::push(new Scripted(['lose the database'])))->state);
        self::assertNotSame($before, $this->pidOfAJob());
    }

    public function testSaysHowToStartIt(): void
    {
        self::assertSame(1, Artisan::call('ackline:work'));
        self::assertStringContainsString('--pool -- php artisan ackline:work', Artisan::output());
    }

    private function work(array $options = [], array $environment = []): void
    {
        $command = ['php', __DIR__ . '/laravel/artisan', 'ackline:work', ...$options];
        $this->rig->startWorker($command, $environment + $this->environment);
    }

    /** Runs a job that has a single try. */
    private function pidOfAJob(int $delay = 0): int
    {
        $outcome = $this->outcomeOf(Queue::later($delay, new Scripted(['pid'], tries: 1)));
        self::assertSame(['succeeded', 1], [$outcome->state, $outcome->attempts]);
        return (int) array_slice(Journal::read(), -1)[0];
    }

    private function outcomeOf(string $id): Outcome
    {
        return (new Client($this->rig->redis()))->wait('default', $id, 30);
    }
}
