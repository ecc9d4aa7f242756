<?php

declare(strict_types=1);

namespace Ackline\Tests;

use Ackline\Bytes;
use Ackline\DisableKey;
use Ackline\Job;
use Ackline\NewJob;
use Ackline\Outcome;
use Ackline\OutputUnavailable;
use Ackline\Snooze;
use Ackline\Testing\FakeClient;
use Ackline\Tests\Values\Item;
use Ackline\Tests\Values\Status;
use Ackline\Worker;
use Closure;
use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\TestCase;
use RuntimeException;
use stdClass;

final class FakeClientTest extends TestCase
{
    public function testAJobThatRunsAtMostOnceIsDeadWhenItIsCutOff(): void
    {
        $handler = fn (mixed $payload, Job $job) => $job->throwIfCancelled();
        $client = new FakeClient((new Worker())->handle('a', $handler, atMostOnce: true));
        foreach ([['timeout', null], ['shutdown', null], ['timeout', false]] as $index => [$reason, $own]) {
            $client->enqueue('default', new NewJob('a', atMostOnce: $own));
            $client->jobs()[$index]->cancelReason = $reason;
        }
        $client->drain();
        self::assertSame(['dead', 'dead', 'succeeded'], array_map(fn ($job) => $job->outcome->state, $client->jobs()));
    }

    public function testOptionsAreNoMetadataAndAnErrorHasItsParts(): void
    {
        $describe = fn (mixed $payload, Job $job) => throw new RuntimeException(
            json_encode([$job->meta, $job->secondsLeft() > 1e9]),
        );
        $client = new FakeClient((new Worker())->handle('a', $describe));
        $job = new NewJob('a', timeout: INF, backoff: 0, maxBackoff: 1, atMostOnce: true);
        $outcome = $client->enqueueAndWait('default', $job, 1);
        self::assertSame(['RuntimeException', '[[],true]'], [$outcome->errorClass, $outcome->errorMessage]);
        self::assertStringContainsString(__FILE__, $outcome->errorTrace);
    }

    public static function fittingPayloads(): array
    {
        return [
            [fn (Order $order) => "$order->number $order->note", new Order(7), '7 none'],
            [fn (stdClass $payload) => json_encode($payload), ['a' => new stdClass(), 'b' => []], '{"a":{},"b":[]}'],
            [fn (float $number) => $number, 2, 2.0],
            [fn (?array $nothing) => $nothing, null, null],
            [fn (int|string $number) => $number, PHP_INT_MAX, PHP_INT_MAX],
            [fn (int|string $number) => $number, new Bytes('18446744073709551616'), '18446744073709551616'],
            [fn (Bytes $bytes) => $bytes->data, new Bytes(' 1.50'), ' 1.50'],
            [fn (Status $status) => $status->name, 'paid', 'Paid'],
            [fn (Item $it) => $it->due->format('U'), ['name' => 'a', 'due' => '1970-01-01T02:00:00+01:00'], '3600'],
        ];
    }

    /** @dataProvider fittingPayloads */
    #[DataProvider('fittingPayloads')]
    public function testConvertsThePayload(Closure $handler, mixed $payload, mixed $output): void
    {
        $outcome = self::outcomeOf($handler, $payload);
        self::assertSame(['succeeded', $output], [$outcome->state, $outcome->output]);
    }

    public static function hopelessJobs(): array
    {
        return [
            [fn (array $payload) => null, 'text', 'payload is string, but is declared as array'],
            [fn (object $payload) => null, [1], 'is declared as object'],
            [fn (Order $order) => null, ['number' => 'seven'], 'payload.number is string'],
            [fn (Order $order) => null, ['note' => 'a'], 'payload.number is missing'],
            [fn (Item $item) => null, ['name' => 'a', 'due' => '2026-02-30T00:00:00Z'], 'payload.due is not a time'],
            [fn (Item $item) => null, ['name' => 'a', 'size' => 'Huge'], 'payload.size is not a case'],
            [fn (float $number) => null, PHP_INT_MAX, 'would round'],
            [fn (Bytes|array $payload) => null, new Bytes('1.50'), 'payload is float'],
            [fn () => throw new DisableKey('gone'), null, 'gone'],
            [fn () => yield, null, 'a generator'],
        ];
    }

    /** @dataProvider hopelessJobs */
    #[DataProvider('hopelessJobs')]
    public function testFailsPermanently(Closure $handler, mixed $payload, string $error): void
    {
        $outcome = self::outcomeOf($handler, $payload);
        self::assertSame(['dead', 1], [$outcome->state, $outcome->attempts]);
        self::assertStringContainsString($error, $outcome->error);
    }

    public static function lostOutputs(): array
    {
        return [
            [fn () => ['total' => NAN], 'output.total is NAN'],
            [fn () => new Order(7), "declare its class as the handler's return type"],
            [fn () => str_repeat('a', 1 << 20), 'max_output'],
            [fn () => new Bytes(str_repeat('a', (1 << 20) + 1)), 'max_output'],
            [fn () => str_repeat('a', 64 << 20), '64 MiB'],
        ];
    }

    /** @dataProvider lostOutputs */
    #[DataProvider('lostOutputs')]
    public function testAJobSucceedsWithoutAnOutputThatCannotBeStored(Closure $handler, string $why): void
    {
        $outcome = self::outcomeOf($handler, null);
        self::assertSame(['succeeded', 1, true], [$outcome->state, $outcome->attempts, $outcome->outputTruncated]);
        self::assertStringContainsString('succeeded', print_r($outcome, true) . json_encode($outcome));
        $reads = [fn () => $outcome->output, fn () => $outcome->output ?? 0, fn () => $outcome->outputAs(Item::class)];
        foreach ($reads as $read) {
            try {
                $read();
                self::fail('there is no output to read');
            } catch (OutputUnavailable $error) {
                self::assertStringContainsString($why, $error->getMessage());
            }
        }
    }

    public function testHonoursDeclaredOptions(): void
    {
        $fail = fn (mixed $payload, Job $job) => throw new RuntimeException((string) round($job->secondsLeft(), -2));
        $client = new FakeClient((new Worker())->handle('a', $fail, timeout: 3600, maxAttempts: 2));
        $outcome = $client->enqueueAndWait('q', new NewJob('a'), 1);
        self::assertSame([2, 'RuntimeException: 3600'], [$outcome->attempts, $outcome->error]);
        self::assertSame(4, $client->enqueueAndWait('q', new NewJob('a', maxAttempts: 4), 1)->attempts);
    }

    public static function badOptions(): array
    {
        return [['timeout', 0], ['maxAttempts', 0], ['maxCrashes', -1], ['backoff', -1], ['resultTtl', NAN]];
    }

    /** @dataProvider badOptions */
    #[DataProvider('badOptions')]
    public function testRefusesABadOptionWhereItIsDeclared(string $option, int|float $value): void
    {
        $this->expectExceptionMessage("$option must");
        (new Worker())->handle('a', fn () => null, ...[$option => $value]);
    }

    public function testRefusesAFallbackThatTakesOnlyBytes(): void
    {
        $this->expectExceptionMessage('use handle()');
        (new Worker())->fallback(fn (Bytes $payload) => null);
    }

    public static function endsOfARun(): array
    {
        return [['timeout', 2, 'saved'], ['shutdown', 1, 'saved'], [null, 2, null]];
    }

    /** @dataProvider endsOfARun */
    #[DataProvider('endsOfARun')]
    public function testOnlyAReportedFailureClearsTheCheckpoint(?string $stop, int $attempts, ?string $found): void
    {
        $runs = 0;
        $client = new FakeClient((new Worker())->handle('a', function (mixed $payload, Job $job) use (&$runs): mixed {
            if ($runs++ > 0) {
                return $job->checkpoint();
            }
            $job->saveCheckpoint('saved');
            $job->throwIfCancelled();
            throw new RuntimeException('out of paper');
        }));
        $id = $client->enqueue('q', new NewJob('a'));
        $client->jobs()[0]->cancelReason = $stop;
        $outcome = $client->wait('q', $id, 1);
        self::assertSame([$attempts, $found], [$outcome->attempts, $outcome->output]);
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

    public function testAnIdIsTakenAsUnderAWorker(): void
    {
        $client = new FakeClient((new Worker())->handle('echo', fn (mixed $payload) => $payload));
        $first = $client->submit('q', new NewJob('echo', 1, id: 'a', dedupTtl: 0));
        $duplicate = $client->submit('q', new NewJob('echo', 2, id: 'a'));
        $conflict = $client->enqueueAndWait('q', new NewJob('echo', 3, id: 'a', key: 'b', replace: true), 1);
        self::assertSame(['dead', $conflict->entryId], [$conflict->state, $conflict->id]);
        $outcome = $client->wait('q', $duplicate, 1);
        self::assertSame([1, $first->entryId], [$outcome->output, $outcome->entryId]);
        self::assertSame(4, $client->wait('q', $client->enqueue('q', new NewJob('echo', 4, id: 'a')), 1)->output);
        $this->expectExceptionMessage('a later job');
        $client->wait('q', $first, 1);
    }

    public function testAReplacingJobKeepsTheBatchOpenAndWaitsForAWorkflow(): void
    {
        $ended = [];
        $handler = function (mixed $payload, Job $job) use (&$ended): void {
            $ended[] = $payload ?? $job->workflow()->waitForSignal('go')->payload;
        };
        $client = new FakeClient((new Worker())->handle('t', $handler));
        $client->enqueue('q', new NewJob('t', 'old', id: 'a', batch: 'b'));
        $client->enqueue('q', new NewJob('t', 'callback', afterBatch: 'b'));
        $client->enqueue('q', new NewJob('t', 'new', id: 'a', replace: true));
        $client->enqueue('q', new NewJob('t', null, id: 'f'));
        $client->drain();
        $client->enqueue('q', new NewJob('t', 2, id: 'f', replace: true));
        $client->drain();
        $client->signal('q', 'f', 'go', 1);
        $client->wait('q', 'f', 1);
        self::assertSame(['new', 'callback', 1, 2], $ended);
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
