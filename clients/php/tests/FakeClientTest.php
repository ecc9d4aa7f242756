<?php

declare(strict_types=1);

namespace Ackline\Tests;

use Ackline\Bytes;
use Ackline\DisableKey;
use Ackline\Job;
use Ackline\NewJob;
use Ackline\Outcome;
use Ackline\Snooze;
use Ackline\Testing\FakeClient;
use Ackline\Worker;
use Closure;
use PHPUnit\Framework\TestCase;
use stdClass;

final class FakeClientTest extends TestCase
{
    public static function fittingPayloads(): array
    {
        return [
            [fn (Order $order) => "$order->number $order->note", new Order(7), '7 none'],
            [fn (stdClass $payload) => json_encode($payload), ['a' => new stdClass(), 'b' => []], '{"a":{},"b":[]}'],
            [fn (float $number) => $number, 2, 2.0],
            [fn (?array $nothing) => $nothing, null, null],
            [fn (int|string $number) => $number, PHP_INT_MAX, PHP_INT_MAX],
            [fn (int|string $number) => $number, new Bytes('18446744073709551616'), '18446744073709551616'],
            [fn (Bytes $bytes) => $bytes->data, new Bytes('123'), '123'],
        ];
    }

    /** @dataProvider fittingPayloads */
    public function testConvertsThePayload(Closure $handler, mixed $payload, mixed $output): void
    {
        $outcome = self::outcomeOf($handler, $payload);
        self::assertSame(['succeeded', $output], [$outcome->state, $outcome->output]);
    }

    public static function hopelessJobs(): array
    {
        return [
            [fn (array $payload) => null, 'text', 'takes array, but the payload is string'],
            [fn (object $payload) => null, [1], 'takes object'],
            [fn (Order $order) => null, ['number' => 'seven'], 'does not fit'],
            [fn (Order $order) => null, ['note' => 'a'], 'does not fit'],
            [fn () => throw new DisableKey('gone'), null, 'gone'],
            [fn () => NAN, null, 'no JSON form'],
            [fn () => yield, null, 'no JSON form'],
            [fn () => str_repeat('a', 64 << 20), null, '64 MiB'],
        ];
    }

    /** @dataProvider hopelessJobs */
    public function testFailsPermanently(Closure $handler, mixed $payload, string $error): void
    {
        $outcome = self::outcomeOf($handler, $payload);
        self::assertSame(['dead', 1], [$outcome->state, $outcome->attempts]);
        self::assertStringContainsString($error, $outcome->error);
    }

    public function testRetriesATypeErrorInsideTheHandler(): void
    {
        $outcome = self::outcomeOf(fn (array $payload) => strlen($payload), []);
        self::assertSame(['dead', 3], [$outcome->state, $outcome->attempts]);
    }

    public function testRecordsAndThenDrains(): void
    {
        $client = new FakeClient((new Worker())
            ->handle('import', function (array $payload, Job $job): void {
                if ($job->checkpoint() === null) {
                    $job->saveCheckpoint(50);
                    throw new Snooze(3600);
                }
                $job->progress($job->checkpoint());
                $job->log('imported');
                $job->followUp(new NewJob('report', $payload), 'reports');
            })
            ->handle('report', fn (array $payload, Job $job) => [$job->queue, $job->finishedBatch['succeeded'] ?? 0]));
        $client->enqueue('q', new NewJob('report', afterBatch: 'all'));
        $import = new NewJob('import', ['file' => 'a'], id: 'once', batch: 'all');
        $client->enqueueMany('q', [$import, $import]);
        [$job] = $client->jobs('import');
        self::assertSame([['file' => 'a'], null], [$job->payload, $job->outcome]);

        $client->drain();

        self::assertSame([[50], [['level' => 'info', 'message' => 'imported']]], [$job->progress, $job->logs]);
        $outputs = array_map(fn ($job) => $job->outcome->output, $client->jobs());
        self::assertSame([['q', 1], null, ['reports', 0]], $outputs);
    }

    public function testEnqueuesEveryJobOfAGeneratorThatRepeatsAKey(): void
    {
        $jobs = (function () {
            yield 'acme' => new NewJob('a', id: 'first');
            yield 'acme' => new NewJob('a', id: 'second');
        })();
        self::assertSame(['first', 'second'], (new FakeClient())->enqueueMany('q', $jobs));
    }

    public function testReplacesAnUnstartedJob(): void
    {
        $client = new FakeClient((new Worker())
            ->handle('echo', fn (int $number, Job $job) => [$number, $job->meta])
            ->handle('first', fn ($payload, Job $job) => $job->followUp(new NewJob('echo', 3, 'a', replace: true))));
        $client->enqueue('q', new NewJob('first'));
        $client->enqueue('q', new NewJob('echo', 1, id: 'a', delay: 60));
        $client->enqueue('q', new NewJob('echo', 2, id: 'a', debounce: 5));
        $client->drain();
        self::assertSame([[3, []]], array_map(fn ($job) => $job->outcome->output, $client->jobs('echo')));

        $again = new NewJob('echo', 4, id: 'a', debounce: 5, maxWait: 60);
        self::assertSame([4, []], $client->enqueueAndWait('q', $again, 1)->output);
        self::assertCount(2, $client->jobs('echo'));
    }

    public function testHoldsAJobThatDisablesItsKey(): void
    {
        $client = new FakeClient((new Worker())->handle('a', fn () => throw new DisableKey('gone')));
        $id = $client->enqueue('q', new NewJob('a', key: 'acme', maxAttempts: 1));
        $client->drain();
        [$job] = $client->jobs();
        self::assertSame([null, DisableKey::class . ': gone'], [$job->outcome, $job->heldReason]);
        $this->expectExceptionMessage('has disabled its key');
        $client->wait('q', $id, 1);
    }

    public function testCancels(): void
    {
        $client = new FakeClient((new Worker())->handle('a', fn (mixed $payload, Job $job) => $job->sleep(INF)));
        $id = $client->enqueue('q', new NewJob('a'));
        $client->jobs()[0]->cancelReason = 'cancelled';
        self::assertSame('cancelled', $client->wait('q', $id, 1)->state);
    }

    private static function outcomeOf(Closure $handler, mixed $payload): Outcome
    {
        return (new FakeClient((new Worker())->handle('a', $handler)))
            ->enqueueAndWait('q', new NewJob(null, $payload, maxAttempts: 3), 1);
    }
}
