<?php

declare(strict_types=1);

namespace Ackline\Tests;

use Ackline\Client;
use Ackline\EnqueueFailed;
use Ackline\NewJob;
use Ackline\UnknownOutcome;
use Ackline\WaitTimeout;
use Closure;
use DateTimeImmutable;
use LogicException;
use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\TestCase;
use Predis\Client as Predis;
use Redis;

final class ClientTest extends TestCase
{
    private Rig $rig;

    protected function setUp(): void
    {
        $this->rig = new Rig();
    }

    protected function tearDown(): void
    {
        $this->rig->stop();
    }

    /** Each has every setting that could change a key or a value, or hide an error. */
    public static function clients(): iterable
    {
        yield 'phpredis' => [function (Rig $rig): Redis {
            $redis = $rig->redis();
            $redis->setOption(Redis::OPT_PREFIX, 'app:');
            $redis->setOption(Redis::OPT_SERIALIZER, Redis::SERIALIZER_PHP);
            $redis->setOption(Redis::OPT_COMPRESSION, Redis::COMPRESSION_LZF);
            return $redis;
        }];
        yield 'Predis' => [
            fn (Rig $rig) => new Predis(['port' => $rig->port], ['prefix' => 'app:', 'exceptions' => false]),
        ];
    }

    /** @dataProvider clients */
    #[DataProvider('clients')]
    public function testSendsPlainFieldsAndKeepsTheClientsSettings(Closure $connect): void
    {
        $redis = $connect($this->rig);
        $id = (new Client($redis))->enqueue('emails', new NewJob(
            'welcome',
            ['to' => 'Zoë', 'rate' => 1.0],
            id: 'a',
            delay: -3,
            runAt: new DateTimeImmutable('2030-01-02T03:04:05.678+02:00'),
            timeout: 1.5,
            meta: ['7' => 'seven'],
        ));
        $redis->set('own', 'value');

        self::assertSame('a', $id);
        self::assertSame([[
            'type' => 'welcome',
            'payload' => '{"to":"Zoë","rate":1.0}',
            'id' => 'a',
            'delay' => '0ms',
            'run_at' => '2030-01-02T03:04:05.678+02:00',
            'timeout' => '1500ms',
            7 => 'seven',
        ]], array_values($this->rig->redis()->xRange('ackline:{emails}', '-', '+')));
        self::assertEqualsCanonicalizing(['ackline:{emails}', 'app:own'], $this->rig->redis()->keys('*'));
    }

    /** @dataProvider clients */
    #[DataProvider('clients')]
    public function testASignalIsOnePlainEntry(Closure $connect): void
    {
        $client = new Client($connect($this->rig));
        $client->signal('q', 'order-7', 'paid');
        $client->signal('q', 'order-7', 'paid', 0, id: 'once', delay: 2);

        $address = ['ackline.signal' => 'paid', 'ackline.job' => 'order-7'];
        self::assertSame(
            [$address + ['payload' => 'null'], $address + ['payload' => '0', 'id' => 'once', 'delay' => '2000ms']],
            array_values($this->rig->redis()->xRange('ackline:{q}', '-', '+')),
        );
    }

    /** @dataProvider clients */
    #[DataProvider('clients')]
    public function testAddsManyInOrder(Closure $connect): void
    {
        $jobs = array_map(fn (int $number) => new NewJob('count', $number), range(1, 2001));
        $ids = (new Client($connect($this->rig), 'other'))->enqueueMany('q', $jobs);

        $entries = $this->rig->redis()->xRange('other:{q}', '-', '+');
        self::assertSame(array_keys($entries), $ids);
        self::assertEquals(range(1, 2001), array_column($entries, 'payload'));
    }

    /** @dataProvider clients */
    #[DataProvider('clients')]
    public function testARefusedJobIsAnException(Closure $connect): void
    {
        $this->rig->redis()->set('ackline:{q}', 'not a stream');
        $this->expectExceptionMessage('WRONGTYPE');
        (new Client($connect($this->rig)))->enqueue('q', new NewJob('a'));
    }

    /** @dataProvider clients */
    #[DataProvider('clients')]
    public function testARefusedPipelineIsAnException(Closure $connect): void
    {
        $this->rig->redis()->set('ackline:{q}', 'not a stream');
        $this->expectExceptionMessage('WRONGTYPE');
        (new Client($connect($this->rig)))->enqueueMany('q', [new NewJob('a'), new NewJob('b')]);
    }

    /** @dataProvider clients */
    #[DataProvider('clients')]
    public function testAFullRedisSaysWhichJobsWereAdded(Closure $connect): void
    {
        $redis = $this->rig->redis();
        $redis->config('SET', 'maxmemory', (string) ($redis->info('memory')['used_memory'] + 5_000_000));
        $client = new Client($connect($this->rig));
        $jobs = array_map(fn (int $number) => new NewJob('a', str_repeat('x', 50_000), "job-$number"), range(0, 299));

        $failure = self::failureOf(fn () => $client->enqueueMany('q', $jobs));

        $stored = array_column($redis->xRange('ackline:{q}', '-', '+'), 'id');
        $ids = fn (array $positions) => array_map(fn (int $position) => "job-$position", $positions);
        self::assertNotEmpty($failure->added);
        self::assertSame([], array_diff($failure->added, $stored));
        self::assertSame([], array_intersect($ids($failure->notAdded), $stored));
        self::assertLessThanOrEqual(21, count($failure->uncertain), 'a chunk has at most 1 MiB');
        $all = [...array_keys($failure->added), ...$failure->uncertain, ...$failure->notAdded];
        self::assertEqualsCanonicalizing(range(0, 299), $all);
        self::assertMatchesRegularExpression('/^of 300 jobs, \d+ \(positions 0 to .*OOM/', $failure->getMessage());

        $redis->config('SET', 'maxmemory', '1');
        self::assertSame(range(0, 299), self::failureOf(fn () => $client->enqueueMany('q', $jobs))->notAdded);
        $redis->config('SET', 'maxmemory', '0');
        self::assertSame(['job-0', 'job-1', 'job-2'], $client->enqueueMany('q', array_slice($jobs, 0, 3)));
    }

    /** @dataProvider clients */
    #[DataProvider('clients')]
    public function testALostConnectionLeavesOnlyItsChunkUncertain(Closure $connect): void
    {
        // Redis closes the connection of a client that sends more than this in one argument.
        $this->rig->redis()->config('SET', 'proto-max-bulk-len', '1mb');
        $jobs = array_fill(0, 2500, new NewJob('a'));
        $jobs[1500] = new NewJob('a', str_repeat('x', 8 << 20));

        $failure = self::failureOf(fn () => @(new Client($connect($this->rig)))->enqueueMany('q', $jobs));

        self::assertSame(array_keys($this->rig->redis()->xRange('ackline:{q}', '-', '+')), $failure->added);
        self::assertCount(1500, $failure->added);
        self::assertSame(range(1500, 2499), [...$failure->uncertain, ...$failure->notAdded]);
        self::assertLessThanOrEqual(1, count($failure->uncertain));
    }

    /** @dataProvider clients */
    #[DataProvider('clients')]
    public function testOutlivesAConnectionThatRedisHasClosed(Closure $connect): void
    {
        $client = new Client($connect($this->rig));
        $client->enqueue('q', new NewJob('a'));
        $this->rig->closeConnections('xadd');
        $client->enqueue('q', new NewJob('a'));
        $this->rig->closeConnections('xadd');
        $client->enqueueMany('q', [new NewJob('a'), new NewJob('a')]);
        self::assertSame(4, $this->rig->redis()->xLen('ackline:{q}'));
    }

    /** @dataProvider clients */
    #[DataProvider('clients')]
    public function testAWaitThatTimedOutCanBeResumed(Closure $connect): void
    {
        $client = new Client($connect($this->rig));
        try {
            $client->enqueueAndWait('default', new NewJob('pid'), 0);
            self::fail('there is no worker yet');
        } catch (WaitTimeout $timeout) {
            $this->rig->startWorker(['php', __DIR__ . '/programs/worker.php']);
            $pid = $client->wait('default', $timeout->id, 30)->output;
        }
        self::assertIsInt($pid);
        self::assertSame($pid, $client->enqueueAndWait('default', new NewJob('pid'), 30)->output);
    }

    /** @dataProvider clients */
    #[DataProvider('clients')]
    public function testAnIdMeansTheJobThatThisClientHasAdded(Closure $connect): void
    {
        [$client, $other] = [new Client($connect($this->rig)), new Client($connect($this->rig))];
        $job = fn (string $n, mixed ...$options) => new NewJob('meta', ...['meta' => ['n' => $n], ...$options]);
        $wait = function (mixed $id, float $timeout = 30, string $queue = 'default') use ($client): string {
            try {
                $outcome = $client->wait($queue, $id, $timeout);
                return $outcome->output['n'] ?? $outcome->state;
            } catch (UnknownOutcome | WaitTimeout $error) {
                return $error->getMessage();
            }
        };
        $this->rig->startWorker(['php', __DIR__ . '/programs/worker.php']);

        $client->enqueueMany('default', [$job('first', id: 'a', dedupTtl: 0)]);
        $other->wait('default', 'a', 30);
        $other->enqueueAndWait('default', $job('second', id: 'a'), 30);
        self::assertStringContainsString('a later job', $wait('a'));
        self::assertSame('second', $wait('a'), 'it has had its answer, so the id means the newest job again');
        self::assertSame('second', $wait($client->enqueue('default', $job('duplicate', id: 'a'))));

        // No worker reads this queue, so nothing says that its job is a duplicate.
        $this->rig->redis()->set('ackline:{idle}:result:a', $this->rig->redis()->get('ackline:{default}:result:a'));
        self::assertStringContainsString('timed out', $wait($client->enqueue('idle', $job('x', id: 'a')), 0, 'idle'));

        $submit = fn (string $key) => $client->submit('default', $job($key, id: 'b', key: $key));
        $tickets = array_map($submit, ['x', 'y', 'x']);
        self::assertStringContainsString('several types or keys', $wait('b'));
        self::assertSame(['x', 'dead', 'x'], array_map($wait, $tickets));
    }

    public function testRefusesAClientInsideATransaction(): void
    {
        $this->expectException(LogicException::class);
        (new Client($this->rig->redis()->multi()))->enqueue('q', new NewJob('a'));
    }

    private static function failureOf(Closure $enqueue): EnqueueFailed
    {
        try {
            $enqueue();
        } catch (EnqueueFailed $failure) {
            return $failure;
        }
        self::fail('all jobs were added');
    }
}
