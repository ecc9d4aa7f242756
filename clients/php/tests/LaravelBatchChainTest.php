<?php

declare(strict_types=1);

namespace Ackline\Tests;

use App\Jobs\Scripted;
use App\Journal;
use Illuminate\Bus\Batch;
use Illuminate\Support\Facades\Artisan;
use Illuminate\Support\Facades\Bus;
use Illuminate\Support\Facades\DB;
use Illuminate\Support\Facades\Queue;

/** The rest of a chain stays pending in its batch once the first job has failed, so `finally` is never called. */
final class LaravelBatchChainTest extends LaravelCase
{
    public function testAFailureOnLaravelsOwnDriver(): void
    {
        DB::statement('CREATE TABLE jobs (id INTEGER PRIMARY KEY, queue, payload, attempts INTEGER,
            reserved_at INTEGER, available_at INTEGER, created_at INTEGER)');
        config(['queue.connections.own' => ['driver' => 'database', 'table' => 'jobs', 'queue' => 'default']]);
        $batch = $this->dispatchChain('own');
        Artisan::call('queue:work', ['connection' => 'own', '--once' => true]);

        self::assertSame(0, Queue::connection('own')->size());
        $this->assertLeftPending($batch);
    }

    public function testAClear(): void
    {
        $batch = $this->dispatchChain(config('queue.default'));
        Queue::clear('default');
        $this->work();
        $this->untilJournalHas('failed Cancelled');
        $this->rig->until('the queue is empty', fn () => Queue::size() === 0);

        $this->assertLeftPending($batch);
    }

    private function dispatchChain(string $connection): Batch
    {
        return Bus::batch([[new Scripted(['throw']), new Scripted(['second'])]])
            ->catch(Journal::writer('catch'))
            ->finally(Journal::writer('finally'))
            ->onConnection($connection)
            ->dispatch();
    }

    private function assertLeftPending(Batch $batch): void
    {
        $batch = $batch->fresh();
        self::assertSame([2, 1, true], [$batch->pendingJobs, $batch->failedJobs, $batch->cancelled()]);
        self::assertContains('catch', Journal::read());
        self::assertNotContains('finally', Journal::read());
    }
}
