<?php

declare(strict_types=1);

namespace Ackline\Tests;

use Ackline\Bytes;
use Ackline\Client;
use Ackline\NewJob;
use Ackline\Outcome;
use Ackline\Worker;
use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\TestCase;

final class WorkerTest extends TestCase
{
    private static Rig $rig;

    public static function setUpBeforeClass(): void
    {
        self::$rig = new Rig();
        $settings = ['-d', 'default_socket_timeout=1', '-d', 'display_errors=0', '-d', 'log_errors=0'];
        self::$rig->startWorker(['php', ...$settings, __DIR__ . '/programs/worker.php']);
    }

    public static function tearDownAfterClass(): void
    {
        self::$rig->stop();
    }

    public function testAnIdleProcessOutlivesTheSocketTimeout(): void
    {
        $pid = self::outcomeOf(new NewJob('pid'))->output;
        self::assertIsInt($pid);
        self::assertSame($pid, self::outcomeOf(new NewJob('pid', delay: 1.5))->output);
    }

    public function testAFatalErrorIsTheJobsErrorEvenIfPhpHidesIt(): void
    {
        $outcome = self::outcomeOf(new NewJob('exhaust', maxAttempts: 1));
        self::assertSame('dead', $outcome->state);
        self::assertStringContainsString('Allowed memory size', $outcome->error);
    }

    public function testAPayloadThatPhpCannotDecodeCostsOnlyItsJob(): void
    {
        $pid = self::outcomeOf(new NewJob('pid'))->output;
        $outcome = self::outcomeOf(new NewJob('pid', new Bytes('"\ud800"')));
        self::assertSame(['dead', 1], [$outcome->state, $outcome->attempts]);
        self::assertSame($pid, self::outcomeOf(new NewJob('pid'))->output);
    }

    public function testATimeoutOfInfIsNoLimit(): void
    {
        self::assertTrue(self::outcomeOf(new NewJob('unlimited'))->output);
        self::assertFalse(self::outcomeOf(new NewJob('unlimited', timeout: 60))->output);
        self::assertSame([2, true], self::outcomeOf(new NewJob('declared', timeout: INF))->output);
    }

    public function testAtMostOnceIsAnOptionOfAHandlerThatAJobOverrides(): void
    {
        $once = self::outcomeOf(new NewJob('crash once'));
        $twice = self::outcomeOf(new NewJob('crash once', atMostOnce: false));
        self::assertSame(['dead', 1, 'dead', 2], [$once->state, $once->attempts, $twice->state, $twice->attempts]);
    }

    public function testAJobHasItsOwnBackoffAndItsOutcomeHasThePartsOfTheError(): void
    {
        foreach ([['backoff' => 0], ['maxBackoff' => 0]] as $option) {
            $outcome = self::outcomeOf(new NewJob('throw', ...$option, maxAttempts: 3));
            self::assertSame(3, $outcome->attempts);
            self::assertSame(['DomainException', 'no flour'], [$outcome->errorClass, $outcome->errorMessage]);
            self::assertStringContainsString('programs/worker.php', $outcome->errorTrace);
        }
    }

    public function testAJobCanRetireItsProcess(): void
    {
        $retired = self::outcomeOf(new NewJob('retire'));
        $next = self::outcomeOf(new NewJob('pid', maxAttempts: 1));
        self::assertSame(['succeeded', 'succeeded'], [$retired->state, $next->state]);
        self::assertNotSame($retired->output, $next->output);
    }

    public function testAWorkflowResumesInAnotherProcessWithItsExactResult(): void
    {
        [$stored, $pid] = self::outcomeOf(new NewJob('replay', maxAttempts: 1))->output;
        self::assertSame(['z' => 1.0, 'a' => PHP_INT_MAX], array_slice($stored, 0, 2));
        self::assertNotSame($pid, $stored['pid']);
    }

    public function testBytesTravelBothWays(): void
    {
        self::assertSame("\xfe\0\xff", self::outcomeOf(new NewJob('reverse', new Bytes("\xff\0\xfe")))->output->data);
    }

    public function testBytesThatHappenToBeJsonAreNotChanged(): void
    {
        $bytes = " 1.50\n";
        self::assertSame("\n05.1 ", self::outcomeOf(new NewJob('reverse', new Bytes($bytes)))->output->data);
    }

    public function testAChildAndAFollowUpCanHaveBytes(): void
    {
        self::assertSame("\0\xff", self::outcomeOf(new NewJob('pass bytes on', new Bytes("\xff\0")))->output->data);
        $followUp = (new Client(self::$rig->redis()))->wait('default', 'reversed twice', 30);
        self::assertSame("\xff\0", $followUp->output->data);
    }

    public function testDeclaredOptionsHoldForAPlainXadd(): void
    {
        $redis = self::$rig->redis();
        $id = $redis->xAdd('ackline:{default}', '*', ['type' => 'declared']);
        self::assertSame([2, true], (new Client($redis))->wait('default', $id, 30)->output);
        self::assertGreaterThan(80_000, $redis->ttl("ackline:{default}:result:$id"));
        self::assertSame([7, false], self::outcomeOf(new NewJob('declared', timeout: 60, maxAttempts: 7))->output);
    }

    public function testAMemberThatTheClassDoesNotKnowSnoozesTheJob(): void
    {
        $job = new NewJob('order', ['number' => 7, 'coupon' => 'spring'], maxAttempts: 1);
        $id = (new Client(self::$rig->redis()))->enqueue('default', $job);
        self::$rig->until('it is snoozed', fn () => (self::$rig->show($id)['state'] ?? null) === 'retrying');
        self::assertStringContainsString('payload.coupon', json_encode(self::$rig->show($id)));
    }

    public function testTheStoredErrorHasEveryCauseHoweverManyFramesThereAre(): void
    {
        $error = self::outcomeOf(new NewJob('deep error', maxAttempts: 1))->error;
        foreach (range(1, 20) as $level) {
            self::assertStringContainsString("LogicException: level $level.", $error);
        }
        self::assertSame(20, preg_match_all('/^at .*worker\.php:\d+$/m', $error));
    }

    public function testMetaArrivesAsItWasSent(): void
    {
        $meta = ['7' => 'seven', 'Tenant' => ' Zoë ', 'empty' => ''];
        self::assertEquals($meta, self::outcomeOf(new NewJob('meta', meta: $meta))->output);
    }

    public static function forks(): array
    {
        return [
            ['return', 0], ['exit', 0], ['throw', 1], ['checkpoint', 1], ['follow up', 1], ['be terminated', 'signal'],
        ];
    }

    /** @dataProvider forks */
    #[DataProvider('forks')]
    public function testAForkedChildJustEnds(string $exit, int|string $status): void
    {
        $pid = self::outcomeOf(new NewJob('pid'))->output;
        self::assertSame([$pid, $status], self::outcomeOf(new NewJob('fork', $exit, maxAttempts: 1))->output);
        self::assertSame($pid, self::outcomeOf(new NewJob('pid'))->output);
    }

    public function testSigtermDoesNotEndTheJobsOwnProcess(): void
    {
        self::assertTrue(self::outcomeOf(new NewJob('terminate', maxAttempts: 1))->output);
    }

    public function testABusyJobSeesItsTimeout(): void
    {
        self::assertSame('timeout', self::outcomeOf(new NewJob('poll', timeout: 0.3))->output);
    }

    public function testSaysHowToStartIt(): void
    {
        $this->expectExceptionMessage('ackline worker --queue QUEUE --pool -- php');
        (new Worker())->handle('a', fn () => null)->run();
    }

    private static function outcomeOf(NewJob $job): Outcome
    {
        return (new Client(self::$rig->redis()))->enqueueAndWait('default', $job, 30);
    }
}
