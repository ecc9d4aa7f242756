<?php

declare(strict_types=1);

namespace Ackline\Tests;

use Ackline\Bytes;
use Ackline\Client;
use Ackline\NewJob;
use Ackline\Outcome;
use Ackline\Worker;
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
