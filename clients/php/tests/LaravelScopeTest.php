<?php

declare(strict_types=1);

namespace Ackline\Tests;

use App\Jobs\Litter;
use App\Journal;
use Illuminate\Support\Facades\Context;
use Illuminate\Support\Facades\Queue;

final class LaravelScopeTest extends LaravelCase
{
    public function testEachJobStartsAsTheFirstDid(): void
    {
        Queue::push(new Litter('acme'));
        Queue::push(new Litter('globex', throws: true));
        $last = Queue::push(new Litter('initech'));
        $this->work();
        self::assertTrue($this->outcomeOf($last)->succeeded());

        $found = array_map(fn (string $line) => json_decode($line, true), Journal::read());
        $clean = ['pid' => $found[0]['pid'], 'scoped' => null, 'user' => null, 'locale' => 'en', 'context' => []];
        self::assertSame([$clean, $clean, $clean], $found);
        $lines = preg_grep('/INFO: (default|audit)/', file(storage_path('laravel.log')));
        self::assertCount(6, $lines);
        self::assertSame([], preg_grep('/acme|globex/', $lines));
    }

    public function testAJobGetsTheContextOfItsOwnDispatch(): void
    {
        if (!class_exists(Context::class)) {
            self::markTestSkipped('this Laravel has no Context');
        }
        Context::add('request', 'first');
        Queue::push(new Litter('acme'));
        Context::flush();
        $last = Queue::push(new Litter('globex'));
        $this->work();
        $this->outcomeOf($last);

        $contexts = array_map(fn (string $line) => json_decode($line, true)['context'], Journal::read());
        self::assertSame([['request' => 'first'], []], $contexts);
    }
}
