<?php

declare(strict_types=1);

namespace Ackline\Tests\Workflows;

use Ackline\Client;
use Ackline\Testing\FakeClient;
use Ackline\Tests\Rig;

final class WorkerReplayTest extends ReplayCase
{
    private static Rig $rig;

    public static function setUpBeforeClass(): void
    {
        self::$rig = new Rig();
        self::$rig->startWorker(['php', dirname(__DIR__) . '/programs/shop.php']);
    }

    public static function tearDownAfterClass(): void
    {
        self::$rig->stop();
    }

    protected function setUp(): void
    {
        parent::setUp();
        $this->client = new Client(self::$rig->redis());
    }

    public function testAWorkflowThatHasLeftItsPathFinishesAfterARollback(): void
    {
        $id = $this->deliverAfterADeploy('shipAcrossADeploy');
        self::assertSame('dead', $this->finish($id)->state);
        unlink("$this->folder/deployed");
        self::ackline('dead', 'retry', 'default', $id);
        self::$rig->until('it succeeds', fn () => (self::$rig->show($id)['state'] ?? null) === 'succeeded');
        self::assertSame(['delivered', ['ship']], [$this->finish($id)->output, $this->effects()]);
    }

    public function testTheKitChecksNewCodeAgainstAnExportedJournal(): void
    {
        $id = $this->start('shipAcrossADeploy');
        $this->untilSuspended($id);
        file_put_contents("$this->folder/journal", self::ackline('job', 'export', 'default', $id));
        $kit = new FakeClient(Shop::worker());

        $kit->replay("$this->folder/journal");

        self::assertSame([['ship'], []], [$this->effects(), $kit->jobs()]);
        touch("$this->folder/deployed");
        $this->expectExceptionMessageMatches('/has failed: .*ship/');
        $kit->replay("$this->folder/journal");
    }

    protected function untilSuspended(string $id): void
    {
        self::$rig->until('it is suspended', fn () => (self::$rig->show($id)['state'] ?? null) === 'suspended');
    }

    protected function untilEffects(array $effects): void
    {
        self::$rig->until('it has gone on', fn () => $this->effects() === $effects);
    }

    protected function cancel(string $id): void
    {
        self::ackline('job', 'cancel', 'default', $id);
    }

    private static function ackline(string ...$arguments): string
    {
        [$status, $output] = self::$rig->run([Rig::binary(), ...$arguments]);
        self::assertSame(0, $status, $output);
        return $output;
    }
}
