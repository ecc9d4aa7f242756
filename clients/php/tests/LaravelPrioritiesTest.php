<?php

declare(strict_types=1);

namespace Ackline\Tests;

use App\Jobs\NoOp;
use App\Jobs\Scripted;
use App\Jobs\Urgent;
use App\Journal;
use Illuminate\Support\Facades\Artisan;
use Illuminate\Support\Facades\Bus;
use Illuminate\Support\Facades\Queue;
use InvalidArgumentException;

final class LaravelPrioritiesTest extends LaravelCase
{
    public function testAPropertyOrAMethodGivesThePriority(): void
    {
        Queue::push(new Scripted(['ok'], priority: -5));
        Queue::later(60, new Urgent());
        Queue::bulk([new NoOp(), new Scripted(['ok'], priority: 0)]);
        Bus::batch([new Scripted(['ok'], shouldBeEncrypted: true, priority: 7)])->dispatch();

        $priorities = array_map(fn (array $entry) => $entry['ackline.priority'] ?? null, $this->entries());
        self::assertSame(['-5', '50', null, null, '7'], $priorities);
    }

    public function testABadPriorityIsRefused(): void
    {
        $this->expectException(InvalidArgumentException::class);
        $this->expectExceptionMessage('priority must be a whole number from -100 to 100, not "high"');
        Queue::push(new Scripted(['ok'], priority: 'high'));
    }

    public function testThePriorityHoldsThroughARelease(): void
    {
        $last = Queue::push(new Scripted(['last'], priority: -1));
        Queue::push(new Scripted(['wait for the gate']));
        Queue::push(new Scripted(['release', 'again'], tries: 2, priority: 9));
        Queue::push(new Scripted(['plain']));
        $this->work();
        $this->rig->until('the released job is back, and no job is read ahead', function (): bool {
            $journal = Journal::read();
            return in_array('1 wait for the gate', $journal, true) && Queue::reservedSize() === 1
                && (in_array('2 again', $journal, true) || count($this->entries()) === 4);
        });
        self::assertSame(intdiv((int) $last, 1000), Queue::creationTimeOfOldestPendingJob());
        touch(storage_path('gate'));
        $this->outcomeOf($last);

        $started = array_values(array_diff(Journal::read(), ['1 wait for the gate']));
        self::assertSame(['1 release', '2 again', '1 plain', '1 last'], $started);
    }

    public function testThePriorityHoldsThroughQueueRetry(): void
    {
        $this->work();
        $this->outcomeOf(Queue::push(new Scripted(['throw'], priority: 9)));
        Queue::push(new Scripted(['wait for the gate']));
        $this->rig->until('the slot is taken', fn () => in_array('1 wait for the gate', Journal::read(), true));
        $plain = Queue::push(new Scripted(['plain']));
        Artisan::call('queue:retry', ['id' => ['all']]);
        touch(storage_path('gate'));
        $this->outcomeOf($plain);

        self::assertSame(['1 throw', 'failed RuntimeException', '1 plain'], array_slice(Journal::read(), 3));
    }
}
