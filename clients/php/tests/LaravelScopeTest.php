<?php

declare(strict_types=1);

namespace Ackline\Tests;

use App\Jobs\Impersonate;
use App\Jobs\Litter;
use App\Journal;
use Illuminate\Support\Facades\Context;
use Illuminate\Support\Facades\DB;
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

    public function testALoginEndsWithItsJob(): void
    {
        $this->assertEachJobStartsAs(null, []);
    }

    public function testALoginEndsAlsoIfTheApplicationHasUsedAGuardAtItsStart(): void
    {
        $this->assertEachJobStartsAs(null, ['BOOT_GUARD' => '1']);
    }

    public function testEachJobHasTheUserThatTheApplicationHasSetAtItsStart(): void
    {
        $this->assertEachJobStartsAs(3, ['BOOT_USER' => '3']);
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

    private function assertEachJobStartsAs(?int $user, array $environment): void
    {
        DB::statement('CREATE TABLE users (id INTEGER PRIMARY KEY, password, remember_token)');
        DB::statement("INSERT INTO users (id, password) VALUES (1, 'a'), (2, 'b'), (3, 'c')");
        Queue::push(new Impersonate(1));
        $last = Queue::push(new Impersonate(2));
        $this->work(environment: $environment);
        $outcome = $this->outcomeOf($last);
        self::assertTrue($outcome->succeeded(), (string) $outcome->error);

        $clean = ['default' => 'web', 'web' => $user, 'admin' => null, 'injected' => $user, 'session' => null];
        self::assertSame([$clean, $clean], array_map(fn (string $line) => json_decode($line, true), Journal::read()));
    }
}
