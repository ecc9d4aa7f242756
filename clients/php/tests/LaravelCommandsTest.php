<?php

declare(strict_types=1);

namespace Ackline\Tests;

use App\Jobs\Interruptible;
use App\Jobs\NoOp;
use App\Jobs\Scripted;
use App\Journal;
use Illuminate\Contracts\Queue\Interruptible as InterruptibleContract;
use Illuminate\Queue\Events\QueueBusy;
use Illuminate\Queue\QueueManager;
use Illuminate\Support\Facades\Artisan;
use Illuminate\Support\Facades\DB;
use Illuminate\Support\Facades\Event;
use Illuminate\Support\Facades\Queue;

/** Laravel's own commands and events do what they do on its Redis queue. */
final class LaravelCommandsTest extends LaravelCase
{
    public function testQueueRetryLosesNoJobThatFailsAgainAtOnce(): void
    {
        Queue::bulk(array_map(fn () => new Scripted(['throw']), range(1, 100)));
        $this->work();
        $isEmpty = fn () => Queue::size() === 0;
        $this->rig->until('all have failed', $isEmpty);
        // This stands for a database that is slower than the worker.
        DB::connection()->beforeExecuting(fn (string $query) => str_starts_with($query, 'delete') && usleep(15_000));
        Artisan::call('queue:retry', ['id' => ['all']]);
        $this->rig->until('all have failed again', $isEmpty);

        self::assertSame([400, 100], [count(Journal::read()), DB::table('failed_jobs')->count()]);
    }

    public function testAJobThatFailsAgainReplacesARowThatNothingRemoves(): void
    {
        Queue::push(new Scripted(['throw']));
        $fields = $this->entries()[0];
        $this->rig->redis()->del('ackline:{default}');
        $id = $this->rig->redis()->xAdd('ackline:{default}', (time() - 3600) . '000-0', $fields);
        DB::table('failed_jobs')->insert(['uuid' => json_decode($fields['payload'])->uuid, 'exception' => 'earlier']);
        $this->work();
        $this->outcomeOf($id);

        self::assertStringContainsString('out of paper', DB::table('failed_jobs')->sole()->exception);
    }

    public function testQueueClearUsesTheApplicationsRedisAndPrefix(): void
    {
        $redis = $this->rig->redis();
        $redis->rawCommand('ACL', 'SETUSER', 'shop', 'on', '>p@ss/word', '~*', '&*', '+@all');
        $url = "redis://shop:p%40ss%2Fword@127.0.0.1:{$this->rig->port}/3";
        $environment = ['QUEUE_CONNECTION' => 'pinned', 'APP_REDIS_URL' => $url, 'ACKLINE_BINARY' => Rig::binary()];
        // Laravel 8 does not give phpredis a user's name.
        $environment['REDIS_CLIENT'] = 'predis';
        $this->artisan(['dispatch:no-op', '2'], $environment);
        Queue::push(new NoOp());

        [$status, $output] = $this->artisan(['queue:clear', '--force'], $environment);

        self::assertSame(0, $status, $output);
        self::assertStringContainsString('Cleared 2 jobs', $output);
        $redis->select(3);
        self::assertSame([0, 1], [$redis->xLen('pinned:{default}'), Queue::size()]);
    }

    public function testQueueClearLeavesAnotherApplicationsQueueAlone(): void
    {
        Queue::push(new NoOp());
        $staging = ['REDIS_PREFIX' => 'staging_', 'ACKLINE_BINARY' => Rig::binary()];
        self::assertSame([1, 1], [$this->artisan(['queue:clear', '--force'], $staging)[0], Queue::size()]);
    }

    public function testQueueMonitorCountsWaitingAndDelayedJobs(): void
    {
        Queue::push(new NoOp());
        Queue::later(3600, new NoOp());
        $sizes = [];
        Event::listen(QueueBusy::class, function (QueueBusy $event) use (&$sizes): void {
            $sizes[$event->queue] = $event->size;
        });
        Artisan::call('queue:monitor', ['queues' => 'default,ackline:idle', '--max' => 2]);
        self::assertSame(['default' => 2], $sizes);
    }

    public function testQueuePauseHoldsOnlyItsQueueUntilQueueResume(): void
    {
        if (!method_exists(QueueManager::class, 'pause')) {
            self::markTestSkipped('this Laravel cannot pause a queue');
        }
        $worker = [Rig::binary(), 'worker', '--queue', 'default', '--queue', 'mail', '--concurrency', '1', '--pool'];
        $this->rig->start([...$worker, '--', ...self::ARTISAN, 'ackline:work'], $this->environment);
        Artisan::call('queue:pause', ['queue' => 'ackline:default']);
        $id = Queue::push(new Scripted(['paused'], tries: 1));
        Queue::push(new Scripted(['mail']), queue: 'mail');
        $this->untilJournalHas('1 mail');
        $admin = $this->admin();
        $this->rig->until('the queue is held', fn () => $admin->queue('default')->throttledFor > 0);
        self::assertSame(['1 mail'], Journal::read());

        Artisan::call('queue:resume', ['queue' => 'ackline:default']);
        self::assertSame('succeeded', $this->outcomeOf($id)->state);
    }

    public function testQueueRestartKeepsTheOrderOfABusyWorker(): void
    {
        $this->work();
        Queue::push(new Scripted(['wait for the gate']));
        $ids = array_map(fn (string $step) => Queue::push(new Scripted([$step])), ['a', 'b', 'c']);
        $this->untilJournalHas('1 wait for the gate');
        Artisan::call('queue:restart');
        // The signal is read at most twice a second.
        $readAgainAt = microtime(true) + 1;
        $this->rig->until('a second has passed', fn () => microtime(true) > $readAgainAt);
        touch(storage_path('gate'));
        array_map($this->outcomeOf(...), $ids);

        self::assertSame(['1 wait for the gate', '1 a', '1 b', '1 c'], Journal::read());
    }

    public function testAHoldOrARestartKeepsTheOrder(): void
    {
        mkdir(storage_path('framework'));
        touch(storage_path('framework/down'));
        $this->work();
        $ids = array_map(fn (string $step) => Queue::push(new Scripted([$step])), ['a', 'b', 'c']);
        $admin = $this->admin();
        $this->rig->until('the queue is held', fn () => $admin->queue('default')->throttledFor > 0);
        Artisan::call('queue:restart');
        unlink(storage_path('framework/down'));
        array_map($this->outcomeOf(...), $ids);

        self::assertSame(['1 a', '1 b', '1 c'], Journal::read());
    }

    public function testTheEventsAreThoseOfQueueWork(): void
    {
        $environment = ['RECORD_EVENTS' => '1'];
        $dispatch = fn (string $connection) => Queue::connection($connection)
            ->push(new Scripted(['release', 'throw', 'hang'], tries: 3, timeout: 1));
        $dispatch('redis');
        $this->artisan(['queue:work', 'redis', '--stop-when-empty'], $environment);
        $expected = Journal::read();
        self::assertContains('JobFailed', $expected);
        unlink(storage_path('journal'));

        $dispatch('ackline');
        $this->work(environment: $environment);
        $this->untilJournalHas('WorkerStopping');

        self::assertSame($expected, array_slice(Journal::read(), 0, count($expected)));
    }

    public function testAnIdleProcessLoopsAndSaysWhenItStops(): void
    {
        $this->work(environment: ['RECORD_EVENTS' => '1']);
        $this->untilJournalHas('Looping');
        $this->rig->stopNewest();

        $exists = fn (string $name) => class_exists("Illuminate\\Queue\\Events\\$name");
        $expected = array_filter(['WorkerStarting', 'Looping', 'JobPopping', 'WorkerIdle', 'WorkerStopping'], $exists);
        self::assertSame(array_values($expected), array_values(array_unique(Journal::read())));
    }

    public function testWarnsThatAnInterruptibleJobGetsNoSignal(): void
    {
        if (!interface_exists(InterruptibleContract::class)) {
            self::markTestSkipped('this Laravel has no Interruptible');
        }
        $this->work();
        $id = Queue::push(new Interruptible(['ok']));
        $this->outcomeOf($id);
        $this->rig->until('it warns', fn () => str_contains($this->rig->output(), 'interrupted() is not called'));
        self::assertSame(['1 ok'], Journal::read());
    }
}
