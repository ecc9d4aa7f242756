<?php

declare(strict_types=1);

namespace Ackline\Tests;

use Ackline\Laravel\AcklineQueue;
use App\Jobs\NoOp;
use App\Jobs\Scripted;
use App\Journal;
use Illuminate\Support\Facades\Queue;
use PHPUnit\Framework\Attributes\DataProvider;

/** This process is the production application. Staging is the same one with another REDIS_PREFIX. */
final class LaravelClaimsTest extends LaravelCase
{
    private const STAGING = ['REDIS_PREFIX' => 'staging_'];

    public static function clients(): array
    {
        return [['phpredis'], ['predis']];
    }

    /** @dataProvider clients */
    #[DataProvider('clients')]
    public function testAnotherApplicationCannotDispatch(string $client): void
    {
        self::assertSame(0, $this->artisan(['dispatch:no-op'], ['REDIS_CLIENT' => $client])[0]);
        Queue::push(new NoOp());

        [$status, $output] = $this->artisan(['dispatch:no-op'], self::STAGING + ['REDIS_CLIENT' => $client]);

        self::assertSame(1, $status);
        self::assertStringContainsString('ACKLINE_PREFIX', $output);
        self::assertSame(['laravel_database_', 'laravel_database_'], array_column($this->entries(), 'laravel_app'));
    }

    /** @dataProvider clients */
    #[DataProvider('clients')]
    public function testOnACluster(string $client): void
    {
        [$seed] = $this->rig->startCluster();
        $connect = function (string $prefix) use ($client, $seed): AcklineQueue {
            config(['database.redis' => ['client' => $client, 'clusters' => [
                'options' => ['cluster' => 'redis', 'prefix' => $prefix],
                'default' => [['host' => '127.0.0.1', 'port' => $seed]],
            ]]]);
            array_map(app()->forgetInstance(...), ['redis', 'queue']);
            return app('queue')->connection();
        };
        $production = $connect('production_');
        $production->bulk([new NoOp(), new NoOp()]);
        self::assertSame(2, $production->size());

        $this->expectExceptionMessage('belongs to the Laravel application "production_", and this one is "staging_"');
        $connect('staging_')->push(new NoOp());
    }

    public function testItsOwnPrefixSeparatesItEvenWithCachedSettings(): void
    {
        Queue::push(new NoOp());
        file_put_contents(storage_path('.env'), "ACKLINE_PREFIX=staging\n");
        self::assertSame(0, $this->artisan(['config:cache'], self::STAGING)[0]);

        self::assertSame(0, $this->artisan(['dispatch:no-op'])[0]);

        self::assertSame(['staging_'], array_column($this->entries('staging:{default}'), 'laravel_app'));
        $this->work(environment: ['ACKLINE_PREFIX' => 'staging']);
        $this->rig->until('it has run', fn () => $this->rig->redis()->keys('staging:{default}:result:*'));
        self::assertCount(1, $this->entries());
    }

    public function testAnotherApplicationsWorkerTakesNoJob(): void
    {
        $id = Queue::push(new Scripted(['ok'], tries: 1));
        $this->work(environment: self::STAGING);
        $this->untilTheWorkerSays('belongs to the Laravel application');
        self::assertSame([1, 0, []], [Queue::pendingSize(), Queue::reservedSize(), Journal::read()]);

        $this->work();
        $outcome = $this->outcomeOf($id);
        self::assertSame(['succeeded', 1, ['1 ok']], [$outcome->state, $outcome->attempts, Journal::read()]);
    }

    public function testAWorkerThatLosesItsQueueHandsItsJobBack(): void
    {
        $this->work(environment: self::STAGING);
        $this->artisan(['dispatch:no-op'], self::STAGING);
        $this->rig->until('staging has run its job', fn () => Queue::size() === 0);

        self::assertSame(0, $this->artisan(['ackline:claim', 'default'])[0]);
        $id = Queue::push(new Scripted(['ok'], tries: 1));
        $this->untilTheWorkerSays('belongs to the Laravel application');
        self::assertSame([], Journal::read());

        $this->work();
        $outcome = $this->outcomeOf($id);
        self::assertSame(['succeeded', 1], [$outcome->state, $outcome->attempts]);
    }

    public function testARenamedApplicationRunsItsOldJobsOnceItShares(): void
    {
        $id = Queue::push(new Scripted(['ok']));
        $renamed = ['REDIS_PREFIX' => 'new_name_'];
        self::assertSame(0, $this->artisan(['ackline:claim', 'default', '--share'], $renamed)[0]);
        self::assertSame(0, $this->artisan(['dispatch:no-op'], $renamed)[0]);
        self::assertSame(0, $this->artisan(['dispatch:no-op'])[0]);

        $this->work(environment: $renamed);

        self::assertTrue($this->outcomeOf($id)->succeeded());
        $this->rig->until('all have run', fn () => Queue::size() === 0);
    }

    public function testTheIdentityCanBeNamed(): void
    {
        $this->artisan(['dispatch:no-op'], self::STAGING);
        config(['queue.connections.ackline.identity' => 'staging_']);
        Queue::push(new NoOp());
        self::assertSame(['staging_', 'staging_'], array_column($this->entries(), 'laravel_app'));
    }

    public function testAProducerWithOnlyXaddCanDispatchAndNoOtherApplicationRunsItsJob(): void
    {
        $this->artisan(['ackline:claim', 'default'], self::STAGING);
        $this->logInWith('+xadd', '+select');
        $id = Queue::push(new Scripted(['ok'], tries: 1));

        $this->work(environment: self::STAGING);

        $this->untilTheWorkerSays('the job is from the Laravel application');
        $this->rig->until('it is snoozed', fn () => ($this->rig->show($id)['state'] ?? null) === 'retrying');
        self::assertSame([], Journal::read());
    }

    public function testAClaimNeedsOnlyGetAndSetOnAcklinesKeys(): void
    {
        $this->logInWith('+xadd', '+select', '+get', '+set');
        Queue::push(new NoOp());
        self::assertSame(1, $this->artisan(['dispatch:no-op'], self::STAGING)[0]);
    }

    public function testAJobThatNamesNoApplicationStillRuns(): void
    {
        $fields = json_decode(file_get_contents(__DIR__ . '/fixtures/laravel-job.json'), true);
        $id = $this->rig->redis()->xAdd('ackline:{default}', '*', $fields);
        $this->work();
        self::assertSame(['succeeded', ['1 ok']], [$this->outcomeOf($id)->state, Journal::read()]);
    }

    public function testAWorkerStartsOnAFullRedis(): void
    {
        $id = Queue::push(new NoOp());
        $this->rig->redis()->del('ackline:{default}:laravel:owners');
        $this->work();
        $this->outcomeOf($id);
        $this->rig->redis()->del('ackline:{default}:laravel:owners');
        $this->rig->redis()->config('SET', 'maxmemory', '1');

        $started = ['ACKLINE_SOCKET' => storage_path('no-socket'), 'ACKLINE_POOL_QUEUES' => 'default'];
        self::assertStringContainsString('cannot connect to the', $this->artisan(['ackline:work'], $started)[1]);
    }

    public function testRefusesAWorkerWithAnotherPrefixThanTheConnection(): void
    {
        $this->work(['pinned']);
        self::assertStringContainsString('pinned', $this->untilTheWorkerSays('The worker has the prefix'));
    }

    public function testRefusesAWorkerWithAnotherPrefixThanTheEnvFile(): void
    {
        file_put_contents(storage_path('.env'), "ACKLINE_PREFIX=staging\n");
        $this->work();
        self::assertStringContainsString('staging', $this->untilTheWorkerSays('The worker has the prefix'));
    }

    public function testRefusesAWorkerOnAnotherDatabase(): void
    {
        $this->work(environment: ['REDIS_DB' => '1']);
        self::assertStringContainsString('ACKLINE_REDIS', $this->untilTheWorkerSays('different servers or databases'));
    }

    private function logInWith(string ...$commands): void
    {
        $this->rig->redis()->rawCommand('ACL', 'SETUSER', 'web', 'on', '>secret', '~ackline:*', ...$commands);
        config(['database.redis.default.password' => ['web', 'secret']]);
        app()->forgetInstance('redis');
    }

    private function untilTheWorkerSays(string $text): string
    {
        return $this->rig->until("the worker says \"$text\"", fn () => strstr($this->rig->output(), $text));
    }
}
