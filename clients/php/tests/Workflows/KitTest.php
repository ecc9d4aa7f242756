<?php

declare(strict_types=1);

namespace Ackline\Tests\Workflows;

use Ackline\DisableKey;
use Ackline\Job;
use Ackline\NewJob;
use Ackline\Snooze;
use Ackline\Testing\FakeClient;
use Ackline\Testing\FakeJob;
use Ackline\Testing\JobBlocked;
use Ackline\Worker;
use Closure;
use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\TestCase;
use RuntimeException;
use Throwable;

/** How a FakeClient works with `ackline kit`. */
final class KitTest extends TestCase
{
    /** @var list<mixed> */
    private array $seen = [];
    private array $environment;

    protected function setUp(): void
    {
        $this->environment = ['ACKLINE_BINARY' => getenv('ACKLINE_BINARY'), 'PATH' => getenv('PATH')];
    }

    protected function tearDown(): void
    {
        foreach ($this->environment as $name => $value) {
            putenv("$name=$value");
        }
    }

    public static function missingBinaries(): array
    {
        return [
            ['', 'ackline is not on the PATH'],
            [__FILE__, 'which is not a program'],
            ['/bin/false', '`ackline kit` has exited'],
        ];
    }

    /** @dataProvider missingBinaries */
    #[DataProvider('missingBinaries')]
    public function testOnlyAWorkflowNeedsTheBinaryAndNoHandlerHidesThat(string $binary, string $error): void
    {
        putenv("ACKLINE_BINARY=$binary");
        putenv('PATH=' . __DIR__);
        $client = self::client(function (Job $job): string {
            try {
                return $job->workflow()->step('a', fn () => 'ran');
            } catch (Throwable) {
                return 'caught';
            }
        });
        self::assertSame(7, $client->enqueueAndWait('q', new NewJob('echo', 7), 1)->output);
        $this->expectExceptionMessage($error);
        $client->drain();
    }

    public function testFindsTheBinaryOnThePath(): void
    {
        $folder = sys_get_temp_dir() . '/ackline-php-' . bin2hex(random_bytes(6));
        mkdir($folder);
        symlink(realpath(getenv('ACKLINE_BINARY')), "$folder/ackline");
        putenv('ACKLINE_BINARY');
        putenv('PATH=' . __DIR__ . ":$folder");
        try {
            $client = self::client(fn (Job $job) => $job->workflow()->step('a', fn () => 7));
            self::assertSame(7, $client->wait('q', 'flow', 1)->output);
        } finally {
            unlink("$folder/ackline");
            rmdir($folder);
        }
    }

    public function testAProcessEndsWithItsWorkflowOrItsClient(): void
    {
        $before = self::childProcesses();
        $client = self::client(fn (Job $job) => $job->workflow()->waitForSignal('go')->payload);
        $client->enqueue('q', new NewJob('flow', id: 'other'));
        $client->drain();
        self::assertCount(2, array_diff(self::childProcesses(), $before));
        $client->signal('q', 'flow', 'go');
        $client->drain();
        self::assertCount(1, array_diff(self::childProcesses(), $before));
        $jobs = $client->jobs();
        unset($client);
        self::assertSame([[], 'go'], [array_diff(self::childProcesses(), $before), $jobs[1]->awaitedSignal]);
    }

    public function testACrashRepeatsAtMostTheStepThatItCutsOff(): void
    {
        $repeats = [];
        foreach (range(1, 16) as $point) {
            $this->seen = [];
            $outcome = self::client(function (Job $job): array {
                $charge = $job->workflow()->step('charge', fn () => $this->seen[] = 'charge');
                $echo = $job->workflow()->call('echo', new NewJob('echo', $charge));
                return [$echo, $job->workflow()->step('mail', fn () => $this->seen[] = 'mail')];
            }, $point)->wait('q', 'flow', 1);
            self::assertSame([['charge', 'mail'], 1], [$outcome->output, $outcome->attempts]);
            $repeats[] = implode(' ', $this->seen);
        }
        $possible = ['charge mail', 'charge charge mail', 'charge mail mail'];
        self::assertEqualsCanonicalizing($possible, array_values(array_unique($repeats)));
    }

    public function testChildrenAreRecordedLikeOtherJobs(): void
    {
        $children = [new NewJob('report', 1, delay: 60), new NewJob('report', 2, key: 'acme', meta: ['by' => 'ada'])];
        $client = self::client(function (Job $job) use ($children): void {
            $job->followUp(new NewJob('echo', 'after the workflow'));
            $job->workflow()->callAll('reports', $children, 'other');
        });
        $client->enqueue('q', new NewJob('flow'));
        $client->drain();

        $reports = $client->jobs('report');
        self::assertCount(4, array_unique(array_column($reports, 'id')));
        foreach ($reports as $job) {
            $expected = ['other', $children[$job->payload - 1]->fields, [$job->payload], 'saved'];
            self::assertSame($expected, [$job->queue, $job->fields, $job->progress, $job->outcome->output]);
            self::assertSame($job->outcome, $client->wait('other', $job->id, 1));
        }
        $followUps = array_count_values(array_map(fn (FakeJob $job) => $job->outcome->output, $client->jobs('echo')));
        self::assertEquals(['after the workflow' => 2, 'after a report' => 4], $followUps);
    }

    public function testAWorkflowKeepsItsContextAcrossRuns(): void
    {
        $client = self::client(function (Job $job): void {
            $this->seen[] = [$job->id, $job->idempotencyKey, $job->meta, $job->finishedBatch, $job->maxAttempts];
            $job->workflow()->sleep('nap', 60);
        });
        $client->cancel('q', 'flow');
        $client->enqueue('q', new NewJob('echo', batch: 'all'));
        $ticket = $client->submit('q', new NewJob('flow', afterBatch: 'all', meta: ['by' => 'ada']));
        self::assertSame($ticket->entryId, $client->wait('q', $ticket, 1)->entryId);
        self::assertSame([$this->seen[0], $this->seen[0]], $this->seen);
    }

    public function testASignalsIdIsUniqueForItsWorkflowAndName(): void
    {
        $client = self::client(fn (Job $job) => [
            $job->workflow()->waitForSignal('paid', 60)?->payload,
            $job->workflow()->waitForSignal('paid', 60)?->payload,
            $job->workflow()->waitForSignal('sent', 60)?->payload,
        ]);
        $client->enqueue('q', new NewJob('flow', id: 'event'));
        foreach ([['flow', 'paid'], ['flow', 'paid'], ['flow', 'sent'], ['event', 'paid']] as $number => [$id, $name]) {
            $client->signal('q', $id, $name, $number, id: 'event');
        }
        self::assertSame([0, null, 2], $client->wait('q', 'flow', 1)->output);
        self::assertSame([3, null, null], $client->wait('q', 'event', 1)->output);
    }

    public function testTheChildrenThatLoseAreCancelled(): void
    {
        $jobs = ['fast' => new NewJob('echo', 7), 'slow' => new NewJob('echo', 8, delay: 60)];
        $client = self::client(fn (Job $job) => $job->workflow()->first('quote', jobs: $jobs)->value);
        self::assertSame(7, $client->wait('q', 'flow', 1)->output);
        $states = array_map(fn (FakeJob $job) => [$job->payload, $job->outcome->state], $client->jobs('echo'));
        self::assertEqualsCanonicalizing([[7, 'succeeded'], [8, 'cancelled']], $states);
    }

    public function testNoStepStartsAfterACancelDuringAStep(): void
    {
        $client = self::client(function (Job $job) use (&$client): void {
            $job->workflow()->onCancel(fn () => $job->workflow()->step('undo', fn () => $this->seen[] = 'undo'));
            $job->workflow()->step('charge', function () use ($client): void {
                $this->seen[] = 'charge';
                $client->cancel('q', 'flow');
            });
            $job->workflow()->step('ship', fn () => $this->seen[] = 'ship');
        });
        self::assertSame(['cancelled', ['charge', 'undo']], [$client->wait('q', 'flow', 1)->state, $this->seen]);
    }

    public static function stops(): array
    {
        return [['timeout', 2], ['shutdown', 1]];
    }

    /** @dataProvider stops */
    #[DataProvider('stops')]
    public function testNoStepStartsInARunThatIsStopped(string $reason, int $attempt): void
    {
        $client = self::client(function (Job $job): void {
            $job->workflow()->waitForSignal('go');
            $job->workflow()->step('ship', fn () => $this->seen[] = [$job->attempt, $job->cancelReason()]);
        });
        $client->drain();
        $client->jobs()[0]->cancelReason = $reason;
        $client->signal('q', 'flow', 'go');
        self::assertSame(['succeeded', [[$attempt, null]]], [$client->wait('q', 'flow', 1)->state, $this->seen]);
    }

    public function testACleanUpThatFailsIsRetriedFromItsStoredSteps(): void
    {
        $client = self::client(function (Job $job): void {
            $refund = fn () => $job->attempt === 1 ? throw new RuntimeException() : $this->seen[] = 'refund';
            $job->workflow()->onCancel(fn () => $job->workflow()->step('refund', $refund));
            $job->workflow()->onCancel(fn () => $job->workflow()->step('release', fn () => $this->seen[] = 'release'));
            $job->followUp(new NewJob('echo'));
            $job->workflow()->waitForSignal('go');
        });
        $client->drain();
        $client->cancel('q', 'flow');
        $states = array_map(fn (FakeJob $job) => $job->outcome->state, $client->jobs());
        self::assertSame([['cancelled'], ['release', 'refund']], [$states, $this->seen]);
    }

    public function testACleanUpCannotAddAFollowUp(): void
    {
        $client = self::client(function (Job $job): void {
            $job->workflow()->onCancel(fn () => $job->followUp(new NewJob('echo')));
            $job->workflow()->waitForSignal('go');
        });
        $client->drain();
        $client->cancel('q', 'flow');
        self::assertStringContainsString('adds no follow-ups', $client->wait('q', 'flow', 1)->error);
    }

    public function testAJobThatIsCancelledBeforeItStartsNeverRuns(): void
    {
        $client = self::client(fn () => $this->seen[] = 'ran');
        $client->cancel('q', 'flow');
        self::assertSame(['cancelled', []], [$client->wait('q', 'flow', 1)->state, $this->seen]);
        $this->expectExceptionMessage('no unfinished job');
        $client->cancel('q', 'flow');
    }

    public function testAWorkflowThatDisablesItsKeyIsHeld(): void
    {
        $client = self::client(fn (Job $job) => $job->workflow()->step('a', fn () => throw new DisableKey('gone')));
        $id = $client->enqueue('q', new NewJob('flow', key: 'acme'));
        $client->drain();
        self::assertStringContainsString('gone', $client->jobs()[1]->heldReason);
        $this->expectException(JobBlocked::class);
        $client->wait('q', $id, 1);
    }

    public function testAWorkflowThatKeepsSnoozingDoesNotHangTheTest(): void
    {
        $this->expectExceptionMessage('keeps snoozing');
        self::client(fn (Job $job) => $job->workflow()->step('a', fn () => throw new Snooze(60)))->drain();
    }

    private static function client(Closure $body, ?int $crashAt = null): FakeClient
    {
        $worker = (new Worker())
            ->handle('flow', fn (mixed $payload, Job $job) => $body($job))
            ->handle('echo', fn (mixed $payload) => $payload)
            ->handle('report', function (int $number, Job $job): string {
                if ($job->checkpoint() === null) {
                    $job->saveCheckpoint('saved');
                    throw new Snooze(60);
                }
                $job->progress($number);
                $job->followUp(new NewJob('echo', 'after a report'));
                return $job->checkpoint();
            });
        $client = new FakeClient($worker, crashAt: $crashAt);
        $client->enqueue('q', new NewJob('flow', id: 'flow', maxAttempts: 3));
        return $client;
    }

    /** @return list<string> A path for each of this process's children, including those that nothing has waited for. */
    private static function childProcesses(): array
    {
        $parent = '/^PPid:\s+' . getmypid() . '$/m';
        $isChild = fn (string $path) => preg_match($parent, (string) @file_get_contents($path));
        return array_values(array_filter(glob('/proc/[0-9]*/status'), $isChild));
    }
}
