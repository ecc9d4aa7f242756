<?php

declare(strict_types=1);

namespace Ackline\Tests;

use Ackline\EnqueueFailed;
use App\Jobs\NoOp;
use App\Jobs\Postponed;
use App\Jobs\Scripted;
use App\Journal;
use Exception;
use Illuminate\Queue\Attributes\Delay;
use Illuminate\Queue\Events\JobQueued;
use Illuminate\Queue\QueueManager;
use Illuminate\Support\Facades\Bus;
use Illuminate\Support\Facades\DB;
use Illuminate\Support\Facades\Event;
use Illuminate\Support\Facades\Queue;
use PHPUnit\Framework\Attributes\DataProvider;

final class LaravelQueueTest extends LaravelCase
{
    public static function clients(): array
    {
        return [['phpredis'], ['predis']];
    }

    /** @dataProvider clients */
    #[DataProvider('clients')]
    public function testCountsJobsInEachState(string $client): void
    {
        app('redis')->setDriver($client);
        $counts = fn () => [Queue::size(), Queue::pendingSize(), Queue::reservedSize(), Queue::delayedSize()];
        self::assertSame([[0, 0, 0, 0], null], [$counts(), Queue::creationTimeOfOldestPendingJob()]);

        Queue::later(3600, new NoOp());
        Queue::push(new Scripted(['throw'], tries: 2, backoff: 3600));
        Queue::push(new Scripted(['wait for the gate']));
        $this->work();
        $this->rig->until('one job runs', fn () => count(Journal::read()) === 2 && Queue::delayedSize() === 2);
        $waiting = Queue::push(new NoOp());
        Queue::push(new NoOp());

        self::assertSame([5, 2, 1, 2], $counts());
        self::assertSame(intdiv((int) $waiting, 1000), Queue::creationTimeOfOldestPendingJob());
        touch(storage_path('gate'));
    }

    public function testABatchedJobKeepsItsDelay(): void
    {
        Bus::batch([(new Scripted(['ok']))->delay(60), new Scripted(['ok'])])->dispatch();
        self::assertSame(['60000ms', null], array_map(fn (array $job) => $job['delay'] ?? null, $this->entries()));
    }

    public function testABatchedJobKeepsTheDelayInItsAttribute(): void
    {
        if (!class_exists(Delay::class)) {
            self::markTestSkipped('this Laravel has no attribute Delay');
        }
        Bus::batch([new Postponed()])->dispatch();
        self::assertSame(['3600000ms'], array_column($this->entries(), 'delay'));
    }

    public function testAQueueCanBeForwarded(): void
    {
        if (!method_exists(QueueManager::class, 'forward')) {
            self::markTestSkipped('this Laravel cannot forward a queue');
        }
        Queue::forward('mail', 'default');
        Queue::push(new NoOp(), queue: 'mail');
        self::assertCount(1, $this->entries());
    }

    public function testBulkAddsInOrderAndAnnouncesEachJobWithItsId(): void
    {
        $announced = [];
        Event::listen(JobQueued::class, function (JobQueued $event) use (&$announced): void {
            $announced[$event->id] = $event->job->steps[0];
        });
        Queue::bulk(array_map(fn (int $number) => new Scripted([$number]), range(1, 1200)));

        self::assertSame(range(1, 1200), array_values($announced));
        $stored = $this->rig->redis()->xRange('ackline:{default}', '-', '+');
        self::assertSame(array_keys($stored), array_keys($announced));
    }

    public function testBulkSendsNothingIfOneJobIsBad(): void
    {
        try {
            Queue::bulk([new NoOp(), new Scripted([fn () => null])]);
        } catch (Exception $error) {
            self::assertStringContainsString('Closure', $error->getMessage());
        }
        self::assertSame([], $this->entries());
    }

    public static function afterCommit(): array
    {
        return ['in chunks' => [false], 'one by one' => [true]];
    }

    /** @dataProvider afterCommit */
    #[DataProvider('afterCommit')]
    public function testBulkSaysWhichJobsWereAdded(bool $afterCommit): void
    {
        config(['queue.connections.ackline.after_commit' => $afterCommit]);
        $redis = $this->rig->redis();
        $redis->config('SET', 'maxmemory', (string) ($redis->info('memory')['used_memory'] + 4_000_000));
        try {
            Queue::bulk(array_fill(0, 200, new Scripted([str_repeat('x', 50_000)])));
            self::fail('the jobs do not fit');
        } catch (EnqueueFailed $failure) {
            $stored = array_keys($redis->xRange('ackline:{default}', '-', '+'));
        }
        self::assertNotEmpty($failure->added);
        self::assertSame($failure->added, array_slice($stored, 0, count($failure->added)));
        self::assertLessThanOrEqual(count($failure->added) + count($failure->uncertain), count($stored));
        self::assertContains(199, $failure->notAdded);
    }

    public function testBulkWaitsForTheCommit(): void
    {
        DB::transaction(function (): void {
            Queue::bulk([(new NoOp())->afterCommit(), new NoOp()]);
            self::assertSame(1, Queue::size());
        });
        self::assertSame(2, Queue::size());
    }

    public static function usesOfRedis(): array
    {
        return [['predis', 'dispatch', 'xadd'], ['predis', 'use Redis', 'incr'], ['phpredis', 'dispatch', 'xadd']];
    }

    /** @dataProvider usesOfRedis */
    #[DataProvider('usesOfRedis')]
    public function testAJobOutlivesAConnectionThatRedisHasClosed(string $client, string $step, string $command): void
    {
        $this->work(environment: ['REDIS_CLIENT' => $client]);
        self::assertTrue($this->outcomeOf(Queue::push(new Scripted([$step])))->succeeded());
        $this->rig->until('the queue is empty', fn () => Queue::size() === 0);
        $this->rig->closeConnections($command);

        $outcome = $this->outcomeOf(Queue::push(new Scripted([$step], tries: 1)));

        self::assertSame(['succeeded', null], [$outcome->state, $outcome->error]);
    }
}
