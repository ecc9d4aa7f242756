<?php

declare(strict_types=1);

namespace Ackline\Tests\Workflows;

use Ackline\NewJob;
use Ackline\Outcome;
use Ackline\Producer;
use PHPUnit\Framework\TestCase;

/** What holds both under a real worker and under the test kit. */
abstract class ReplayCase extends TestCase
{
    protected Producer $client;
    protected string $folder;

    abstract protected function untilSuspended(string $id): void;

    /** @param list<string> $effects */
    abstract protected function untilEffects(array $effects): void;

    abstract protected function cancel(string $id): void;

    protected function setUp(): void
    {
        $this->folder = sys_get_temp_dir() . '/ackline-php-' . bin2hex(random_bytes(6));
        mkdir($this->folder);
    }

    protected function tearDown(): void
    {
        array_map(unlink(...), glob("$this->folder/*"));
        rmdir($this->folder);
    }

    public function testEachOutputGoesToItsJobIfTheOrderOfACallChanges(): void
    {
        $outcome = $this->finish($this->start('billInAnotherOrder'));
        self::assertEquals(['ada' => 'for ada', 'bob' => 'for bob', 'cy' => 'for cy'], $outcome->output);
    }

    public function testACallWhoseJobsChangeIsDead(): void
    {
        $outcome = $this->finish($this->start('billOthers'));
        self::assertSame(['dead', 1], [$outcome->state, $outcome->attempts]);
        self::assertStringContainsString('invoices', $outcome->error);
    }

    public function testAFailureThatWasCaughtIsReplayed(): void
    {
        $outcome = $this->finish($this->start('refundAfterAFailure'));
        $expected = ['the card is declined', 402, ['fee' => 1.0], ['Paid', 'the card', 'the customer']];
        self::assertSame([$expected, ['ship', 'refund']], [$outcome->output, $this->effects()]);
    }

    public function testEachTryOfALoopRunsOnce(): void
    {
        $outcome = $this->finish($this->start('tryInALoop'));
        self::assertSame(['succeeded', ['try 1', 'try 2', 'try 3']], [$outcome->state, $this->effects()]);
    }

    public function testAStepHasAttemptsOfItsOwn(): void
    {
        $outcome = $this->finish($this->start('retryAStep'));
        self::assertSame(['mailed', 1], [$outcome->output, $outcome->attempts]);
        self::assertSame(['charge', 'charge', 'charge', 'give up', 'verify', 'report'], $this->effects());
    }

    public function testAStepThatBecomesACallIsDead(): void
    {
        $outcome = $this->finish($this->deliverAfterADeploy('shipAcrossADeploy'));
        self::assertSame(['dead', ['ship']], [$outcome->state, $this->effects()]);
        self::assertMatchesRegularExpression('/ship.*step|step.*ship/', $outcome->error);
    }

    public function testAMarkerTellsOldWorkflowsFromNewOnes(): void
    {
        self::assertFalse($this->finish($this->deliverAfterADeploy('insureAfterADeploy'))->output);
        self::assertTrue($this->finish($this->deliverAfterADeploy('insureAfterADeploy'))->output);
        self::assertSame(['ship', 'insure', 'ship'], $this->effects());
    }

    public function testASuspensionRollsBackATransactionAroundAStoredStep(): void
    {
        self::assertSame(0, $this->finish($this->start('insertInATransaction'))->output);
    }

    public function testTheFirstSignalStaysTheWinner(): void
    {
        $id = $this->start('decide');
        $this->untilSuspended($id);
        $this->client->signal('default', $id, 'reject', ['by' => 'ada']);
        $this->untilEffects(['reject']);
        $this->client->signal('default', $id, 'approve', 'too late');
        self::assertSame(['reject', ['by' => 'ada'], 'too late'], $this->finish($id)->output);
        self::assertSame(['reject'], $this->effects());
    }

    public function testASleepOrAChildCanComeFirst(): void
    {
        self::assertSame(
            [['name' => '7', 'value' => null], ['name' => 'fast', 'value' => 'for ada'], ['state' => 'dead']],
            $this->finish($this->start('race'))->output,
        );
    }

    public function testEachGenerationHasItsOwnStepsAndIdempotencyKey(): void
    {
        $id = $this->start('renew');
        $outcome = $this->finish($id);
        self::assertSame([$id, 3], [$outcome->id, $outcome->output]);
        self::assertCount(3, array_unique($this->effects()));
    }

    public function testACancelledWorkflowCleansUpLastFirst(): void
    {
        $id = $this->start('book');
        $this->untilSuspended($id);
        $this->cancel($id);
        self::assertSame('cancelled', $this->finish($id)->state);
        self::assertSame(['charge', 'reserve', 'release', 'refund for ada'], $this->effects());
    }

    public function testAWorkflowThatSucceedsDoesNotCleanUp(): void
    {
        $id = $this->start('book');
        $this->client->signal('default', $id, 'travelled');
        self::assertSame(['succeeded', ['charge', 'reserve']], [$this->finish($id)->state, $this->effects()]);
    }

    protected function start(string $flow): string
    {
        $payload = ['flow' => $flow, 'folder' => $this->folder];
        return $this->client->enqueue('default', new NewJob('shop', $payload, uniqid($flow), maxAttempts: 2));
    }

    protected function finish(string $id): Outcome
    {
        return $this->client->wait('default', $id, 30);
    }

    protected function deliverAfterADeploy(string $flow): string
    {
        $id = $this->start($flow);
        $this->untilSuspended($id);
        touch("$this->folder/deployed");
        $this->client->signal('default', $id, 'delivered', 'delivered');
        return $id;
    }

    /** @return list<string> */
    protected function effects(): array
    {
        return is_file("$this->folder/effects") ? file("$this->folder/effects", FILE_IGNORE_NEW_LINES) : [];
    }
}
