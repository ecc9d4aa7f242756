<?php

declare(strict_types=1);

namespace Ackline\Tests\Workflows;

use Ackline\Bytes;
use Ackline\ChildFailed;
use Ackline\Internal\Channel;
use Ackline\Job;
use Ackline\NewJob;
use Ackline\Outcome;
use Ackline\PermanentFailure;
use Ackline\Testing\FakeClient;
use Ackline\Tests\Order;
use Ackline\Worker;
use Ackline\Workflow;
use Closure;
use Exception;
use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\TestCase;
use RuntimeException;
use stdClass;
use Throwable;
use WeakReference;

final class WorkflowTest extends TestCase
{
    /** @var list<mixed> */
    private array $seen = [];

    public function testARetryRunsOnlyTheStepThatFailed(): void
    {
        $outcome = self::outcomeOf(function (Workflow $workflow, Job $job): array {
            return array_map(fn (int $number) => $workflow->step('same name', function () use ($number, $job): int {
                $this->seen[] = $number;
                return $number === 2 && $job->attempt === 1 ? throw new RuntimeException() : $number;
            }), [1, 2, 3]);
        });
        self::assertSame([[1, 2, 3], 2, [1, 2, 2, 3]], [$outcome->output, $outcome->attempts, $this->seen]);
    }

    public function testTheFirstRunAndAReplayGetTheSameValue(): void
    {
        $value = (object) ['rate' => 1.0, 'none' => new stdClass()];
        $outcome = self::outcomeOf(function (Workflow $workflow) use ($value): void {
            $this->seen[] = $workflow->step('value', fn () => $value, as: stdClass::class);
            $workflow->sleep('a month', 30 * 86400);
        });
        self::assertSame(['succeeded', 1], [$outcome->state, $outcome->attempts]);
        self::assertSame(var_export([$value, $value], true), var_export($this->seen, true));
    }

    public static function endingsAfterACatch(): array
    {
        return [
            'a step' => [fn (Workflow $workflow, Closure $undo) => $workflow->step('undo', $undo)],
            'a return' => [fn () => 'caught'],
            'a failure' => [fn () => throw new PermanentFailure('caught')],
        ];
    }

    /** @dataProvider endingsAfterACatch */
    #[DataProvider('endingsAfterACatch')]
    public function testCatchingTheSuspensionChangesNothing(Closure $ending): void
    {
        $outcome = self::outcomeOf(function (Workflow $workflow) use ($ending): mixed {
            try {
                $workflow->sleep('nap', 60);
                return 'awake';
            } catch (Exception) {
                return $this->seen[] = 'an Exception';
            } catch (Throwable) {
                return $ending($workflow, fn () => $this->seen[] = 'undone');
            }
        });
        self::assertSame(['awake', 1, []], [$outcome->output, $outcome->attempts, $this->seen]);
    }

    public function testCallsEachChildOnceOnItsQueue(): void
    {
        $client = self::client(fn (Workflow $workflow) => [
            $workflow->call('one', new NewJob('queue')),
            $workflow->callAll('many', ['a' => new NewJob('queue'), 'b' => [new NewJob('queue'), 'gpu']], 'cpu'),
            $workflow->callAll('none', []),
            $workflow->call('bytes', new NewJob('bytes'))->data === "\xff",
            get_debug_type($workflow->call('object', new NewJob('object'))),
            get_debug_type($workflow->call('object', new NewJob('object'), associative: false)),
            $workflow->call('order', new NewJob('order'), as: Order::class)->number,
        ]);
        $client->drain();
        self::assertSame(['q', ['cpu', 'gpu'], [], true, 'array', 'stdClass', 7], $client->jobs()[0]->outcome->output);
        self::assertCount(3, $client->jobs('queue'));
    }

    public function testAFailedCallCarriesEveryOutcome(): void
    {
        $outcome = self::outcomeOf(function (Workflow $workflow): array {
            try {
                return $workflow->callAll('all', [new NewJob('queue'), new NewJob('fail'), new NewJob('queue')]);
            } catch (ChildFailed $failed) {
                return [array_column($failed->outcomes, 'state'), count($failed->failures), $failed->outcome->state];
            }
        });
        self::assertSame([['succeeded', 'dead', 'succeeded'], 1, 'dead'], $outcome->output);
    }

    public static function unusableOutputs(): array
    {
        return [
            ['"output":"cut","output_truncated":true', 'its output is not available'],
            ['"output":null,"output_truncated":true,"output_error":"output.total is NAN"', 'output.total is NAN'],
            ['"output":"\ud800"', 'PHP cannot decode'],
        ];
    }

    /** @dataProvider unusableOutputs */
    #[DataProvider('unusableOutputs')]
    public function testAnOutputThatCannotBeUsedFailsPermanently(string $members, string $error): void
    {
        $channel = $this->createStub(Channel::class);
        $channel->method('receive')->willReturn('{"op":"reply","run":1,"request":1,"status":"ready","value":['
            . "{\"id\":\"c\",\"state\":\"succeeded\",\"attempts\":1,$members}]}");
        $call = fn (Workflow $workflow) => $workflow->call('child', new NewJob('queue'));
        $line = self::client($call)->jobs()[0]->line(null, null);

        $answer = json_decode(self::worker($call)->answer($line, $channel));

        self::assertTrue($answer->permanent);
        self::assertStringContainsString($error, $answer->error->message);
    }

    public static function hopelessWorkflows(): array
    {
        $child = new NewJob('queue');
        return [
            [fn (Workflow $flow) => $flow->call('child', new NewJob('fail')), 'out of paper'],
            [fn (Workflow $flow) => $flow->call('child', new NewJob('queue', id: 'a')), 'the field id'],
            [fn (Workflow $flow) => $flow->call('child', new NewJob('queue', afterBatch: 'a')), 'after_batch'],
            [fn (Workflow $flow) => $flow->step('a', fn () => $flow->sleep('b', 1)), 'inside a step'],
            [fn (Workflow $flow, Job $job) => $flow->step('a', fn () => $job->followUp($child)), 'inside a step'],
            [fn (Workflow $flow) => $flow->step('a', fn () => NAN), 'the step "a" cannot be stored: result is NAN'],
            [fn (Workflow $flow) => $flow->step('a', fn () => new Order(7)), 'give step() its class'],
            [fn (Workflow $flow) => $flow->call('a', $child, as: Order::class), 'its output is string'],
            [fn (Workflow $flow) => $flow->step('a', fn () => str_repeat('a', 64 << 20)), '64 MiB'],
            [fn (Workflow $flow) => $flow->sleep('', 1), 'name'],
            [fn (Workflow $flow) => $flow->step('a', fn () => $flow->onCancel(time(...))), 'inside a step'],
            [fn (Workflow $flow) => $flow->first('nothing'), 'nothing'],
            [fn (Workflow $flow, Job $job) => [$job->followUp($child), $flow->continueAsNew(1)], 'lose the follow-ups'],
        ];
    }

    /** @dataProvider hopelessWorkflows */
    #[DataProvider('hopelessWorkflows')]
    public function testFailsPermanently(Closure $body, string $error): void
    {
        $outcome = self::outcomeOf($body);
        self::assertSame(['dead', 1], [$outcome->state, $outcome->attempts]);
        self::assertStringContainsString($error, $outcome->error);
    }

    public function testAWinnersValueIsReadLikeAnOutputOrAPayload(): void
    {
        $client = self::client(fn (Workflow $workflow) => array_map(get_debug_type(...), [
            $workflow->first('a', signals: ['go'])->value,
            $workflow->first('b', signals: ['go'], associative: false)->value,
            $workflow->first('c', jobs: ['child' => new NewJob('object')])->value,
            $workflow->first('d', jobs: ['child' => new NewJob('order')], as: Order::class)->value,
        ]));
        $client->signal('q', 'flow', 'go', ['a' => 1]);
        $client->signal('q', 'flow', 'go', ['a' => 2]);
        self::assertSame(['array', 'stdClass', 'array', Order::class], $client->wait('q', 'flow', 1)->output);
    }

    public function testAWorkflowCanStartAndContinueWithBytes(): void
    {
        $client = new FakeClient((new Worker())->handle('a', fn (Bytes $payload, Job $job) => strlen($payload->data) < 3
            ? $job->workflow()->continueAsNew(new Bytes("$payload->data\xfe"))
            : $payload));
        $outcome = $client->enqueueAndWait('q', new NewJob('a', new Bytes("\xff")), 1);
        self::assertSame("\xff\xfe\xfe", $outcome->output->data);
    }

    public function testAChildCanHaveBytesAndNoOtherField(): void
    {
        $worker = (new Worker())->fallback(fn (mixed $payload, Job $job) => $payload instanceof Bytes
            ? bin2hex($payload->data)
            : $job->workflow()->call('child', new NewJob(null, new Bytes("\xff"))));
        self::assertSame('ff', (new FakeClient($worker))->enqueueAndWait('q', new NewJob('flow'), 1)->output);
    }

    public function testAStepsBackoffNeedsItsAttempts(): void
    {
        $outcome = self::outcomeOf(fn (Workflow $workflow) => $workflow->step('a', time(...), backoff: 5));
        self::assertStringContainsString('need its maxAttempts', $outcome->error);
    }

    public function testSignalsArriveInOrderBeforeAndBetweenDrains(): void
    {
        $client = self::client(fn (Workflow $workflow) => [
            $workflow->waitForSignal('go', 60)->payload,
            $workflow->waitForSignal('go', 60),
            $workflow->waitForSignal('go')->payload,
            $workflow->waitForSignal('go')->payload,
        ]);
        [$job] = $client->jobs();
        $client->signal('q', 'flow', 'go', ['early' => true], id: 'once');
        $client->signal('q', 'flow', 'go', 'a repeat', id: 'once');
        $client->signal('q', 'flow', 'other', 'another name');
        $client->signal('q', 'other', 'go', 'another job');
        $client->drain();
        self::assertSame([null, 'go'], [$job->outcome, $job->awaitedSignal]);

        $client->signal('q', 'flow', 'go');
        $client->signal('q', 'flow', 'go', 4);
        $client->drain();
        self::assertSame([[['early' => true], null, null, 4], null], [$job->outcome->output, $job->awaitedSignal]);
    }

    public function testWaitingNamesTheSignalThatAChildLacks(): void
    {
        $this->expectExceptionMessage('waits for the signal "approved"');
        self::outcomeOf(fn (Workflow $workflow) => $workflow->call('child', new NewJob('approval')));
    }

    public function testOneChildCanSignalAnother(): void
    {
        $children = [new NewJob('approval'), new NewJob('approve')];
        $worker = self::worker(fn (Workflow $workflow) => $workflow->callAll('both', $children));
        $client = new FakeClient($worker);
        $worker->handle('approve', fn () => $client->signal('q', $client->jobs('approval')[0]->id, 'approved', 'yes'));
        self::assertSame(['yes', null], $client->enqueueAndWait('q', new NewJob('flow'), 1)->output);
    }

    public function testCancellingASuspendedJobCancelsItsChildren(): void
    {
        $client = self::client(fn (Workflow $workflow) => $workflow->call('child', new NewJob('approval')));
        $client->drain();
        $client->jobs()[0]->cancelReason = 'cancelled';
        $client->drain();
        self::assertSame(['cancelled', 'cancelled'], array_map(fn ($job) => $job->outcome->state, $client->jobs()));
    }

    public function testAnEndlessLoopDoesNotHangTheTest(): void
    {
        $this->expectExceptionMessage('1,000 times');
        self::outcomeOf(function (Workflow $workflow): void {
            $workflow->sleep('a day', 86400);
            $workflow->continueAsNew(null);
        });
    }

    public function testTheJobIsFreedWhenItsRunEnds(): void
    {
        self::outcomeOf(function (Workflow $workflow, Job $job): void {
            $this->seen[] = WeakReference::create($job);
            $workflow->onCancel(fn () => $job->log('cancelled'));
            $workflow->sleep('nap', 1);
        });
        self::assertSame([null, null], array_map(fn (WeakReference $job) => $job->get(), $this->seen));
    }

    private static function worker(Closure $body): Worker
    {
        return (new Worker())
            ->handle('flow', fn (mixed $payload, Job $job) => $body($job->workflow(), $job))
            ->handle('queue', fn (mixed $payload, Job $job) => $job->queue)
            ->handle('approval', fn (mixed $payload, Job $job) => $job->workflow()->waitForSignal('approved')->payload)
            ->handle('order', fn (): Order => new Order(7))
            ->handle('bytes', fn () => new Bytes("\xff"))
            ->handle('object', fn () => new stdClass())
            ->handle('fail', fn () => throw new RuntimeException('out of paper'));
    }

    private static function client(Closure $body): FakeClient
    {
        $client = new FakeClient(self::worker($body));
        $client->enqueue('q', new NewJob('flow', id: 'flow', maxAttempts: 3));
        return $client;
    }

    private static function outcomeOf(Closure $body): Outcome
    {
        return self::client($body)->wait('q', 'flow', 1);
    }
}
