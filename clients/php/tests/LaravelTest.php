<?php

declare(strict_types=1);

namespace Ackline\Tests;

use App\Jobs\Announce;
use App\Jobs\NoOp;
use App\Jobs\Scripted;
use App\Journal;
use Illuminate\Support\Facades\Artisan;
use Illuminate\Support\Facades\Bus;
use Illuminate\Support\Facades\DB;
use Illuminate\Support\Facades\Queue;
use PHPUnit\Framework\Attributes\DataProvider;

final class LaravelTest extends LaravelCase
{
    /** Each has a job's arguments, and the journal that it leaves. */
    public static function lives(): array
    {
        $thrown = 'failed RuntimeException';
        $exceeded = 'failed MaxAttemptsExceededException';
        $timedOut = self::timedOut();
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
            'timeouts' => [[['hang'], 'tries' => 2, 'timeout' => 1], ['1 hang', '2 hang', $timedOut]],
            'failOnTimeout' => [
                [['hang', 'ok'], 'tries' => 5, 'timeout' => 1, 'failOnTimeout' => true],
                ['1 hang', $timedOut],
            ],
            'a timeout counts as an exception' => [
                [['throw', 'hang'], 'tries' => 0, 'timeout' => 1, 'maxExceptions' => 2],
                ['1 throw', '2 hang', $timedOut],
            ],
            'a forked child throws' => [[['fork and throw']], ['1 fork and throw', 'the child exited with 1']],
            'a forked child fails' => [[['fork and fail']], ['1 fork and fail', 'the child exited with 1']],
            'a crash is retried' => [[['crash', 'ok'], 'tries' => 2], ['1 crash', '2 ok']],
            'a crash after a release' => [[['release', 'crash'], 'tries' => 2], ['1 release', '2 crash', $exceeded]],
            'the last try crashes' => [[['crash'], 'tries' => 1], ['1 crash', $exceeded]],
        ];
    }

    /** @dataProvider lives */
    #[DataProvider('lives')]
    public function testLaravelDecidesTheJobsFate(array $arguments, array $journal): void
    {
        $this->work();
        $outcome = $this->outcomeOf(Queue::push(new Scripted(...$arguments)));

        $failed = str_starts_with(end($journal), 'failed');
        self::assertSame($journal, Journal::read());
        self::assertSame($failed ? 'dead' : 'succeeded', $outcome->state);
        self::assertSame((int) $failed, DB::table('failed_jobs')->count());
    }

    public function testTheCommandsOptionsAreTheDefaults(): void
    {
        $this->work(['--tries=2', '--timeout=1']);
        $this->outcomeOf(Queue::push(new Scripted(['hang', 'throw'])));
        self::assertSame(['1 hang', '2 throw', 'failed RuntimeException'], Journal::read());
    }

    public function testTheWorkersSettingsDoNotCapTheCommandsOptions(): void
    {
        $this->work(['--timeout=600', '--tries=3'], ['ACKLINE_MAX_ATTEMPTS' => '1']);
        $this->outcomeOf(Queue::push(new Scripted(['crash', 'throw', 'seconds left'])));
        self::assertEqualsWithDelta(600, (int) Journal::read()[3], 10);
        $this->outcomeOf(Queue::push(new Scripted(['seconds left'], timeout: 0)));
        self::assertGreaterThan(1e9, (float) Journal::read()[5]);
    }

    public function testAReleaseIsNoFailureInAckline(): void
    {
        $this->work(environment: ['ACKLINE_MAX_SNOOZE' => '1s']);
        $id = Queue::push(new Scripted(['release', 'release for an hour'], tries: 5));
        $admin = $this->admin();
        $this->rig->until('it is released twice', fn () => $admin->job('default', $id)->dueAt > now()->addMinute());

        $job = $admin->job('default', $id);
        self::assertSame([0, ['snoozed']], [$job->attempts, array_column($job->history, 'kind')]);
        self::assertEqualsWithDelta(time() + 3600, $job->dueAt->getTimestamp(), 60);
        self::assertStringNotContainsString('job failed', $this->rig->output());
    }

    public function testACheckpointOutlastsAReleaseButNotAnException(): void
    {
        $this->work();
        $this->outcomeOf(Queue::push(new Scripted(['save and release', 'show and throw'], tries: 3)));
        self::assertSame(
            ['1 save and release', '2 show and throw', '{"page":2}', '3 show and throw', 'null'],
            array_slice(Journal::read(), 0, -1),
        );
    }

    public function testAJobThatTheWorkerHasToKillStillReachesFailed(): void
    {
        Queue::push(new Scripted(['hang past the alarm']));
        // A shorter timeout than the driver's own saves the test five seconds.
        $fields = ['timeout' => '1s'] + $this->entries()[0];
        $this->rig->redis()->del('ackline:{default}');
        $id = $this->rig->redis()->xAdd('ackline:{default}', '*', $fields);
        $this->work(environment: ['ACKLINE_KILL_AFTER' => '100ms']);
        self::assertSame('dead', $this->outcomeOf($id)->state);
        self::assertSame(['1 hang past the alarm', self::timedOut()], Journal::read());
    }

    public function testTheJobAfterATimeoutKeepsItsOnlyTry(): void
    {
        Queue::push(new Scripted(['hang'], timeout: 1));
        $id = Queue::push(new Scripted(['ok']));
        $this->work(environment: ['REDIS_CLIENT' => 'predis']);
        $outcome = $this->outcomeOf($id);
        self::assertSame(['succeeded', 1], [$outcome->state, $outcome->attempts]);
        $this->rig->until('both have ended', fn () => $this->rig->redis()->xLen('ackline:{default}:dead') === 1);
        self::assertSame(['1 hang', self::timedOut(), '1 ok'], Journal::read());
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

    public function testAForkedChildThatReturnsDoesNotAdvanceTheChain(): void
    {
        Bus::chain([new Scripted(['fork and return']), new Scripted(['second'])])->dispatch();
        $this->work();
        $this->rig->until('the queue is empty', fn () => Queue::size() === 0);
        self::assertSame(['1 fork and return', 'the child exited with 0', '1 second'], Journal::read());
    }

    public function testBatchesAndClosures(): void
    {
        Bus::batch([new Scripted(['a']), new Scripted(['b'])])
            ->then(Journal::writer('then'))
            ->dispatch();
        $id = Queue::push(Journal::writer('closure'));
        $this->work();
        $this->outcomeOf($id);
        self::assertSame(['1 a', '1 b', 'then', 'closure'], Journal::read());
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
        self::assertSame([], $this->rig->redis()->keys('laravel*'));
    }

    public function testMaintenanceModeSpendsNoTry(): void
    {
        mkdir(storage_path('framework'));
        touch(storage_path('framework/down'));
        $this->work();
        $id = Queue::push(new Scripted(['ok']));
        $admin = $this->admin();
        $this->rig->until('the queue is held', fn () => $admin->queue('default')->throttledFor > 0);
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

    public function testTheCacheIsReadTwiceASecondAndItsFailureCostsNoTry(): void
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
        self::assertLessThanOrEqual(2 + 2 * (microtime(true) - $started), $reads);
    }

    public function testAListenerThatThrowsBeforeTheJobCostsNoTry(): void
    {
        $this->work(environment: ['BREAK_LOOPING' => '1']);
        $id = Queue::push(new Scripted(['ok'], tries: 1));
        $this->rig->until('it is snoozed', fn () => str_contains(json_encode($this->rig->show($id)), 'not ready'));
        self::assertSame([[], 0], [Journal::read(), DB::table('failed_jobs')->count()]);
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

    /** Runs a job that has a single try. */
    private function pidOfAJob(int $delay = 0): int
    {
        $outcome = $this->outcomeOf(Queue::later($delay, new Scripted(['pid'], tries: 1)));
        self::assertSame(['succeeded', 1], [$outcome->state, $outcome->attempts]);
        return (int) array_slice(Journal::read(), -1)[0];
    }
}
