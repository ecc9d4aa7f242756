<?php

declare(strict_types=1);

namespace Ackline\Tests;

use Ackline\Bytes;
use Ackline\Client;
use Ackline\NewJob;
use Ackline\OutboxTicket;
use Ackline\Testing\FakeClient;
use Ackline\UnknownOutcome;
use Ackline\WaitTimeout;
use Ackline\Worker;
use InvalidArgumentException;
use PDO;
use PDOException;
use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\TestCase;
use Redis;

final class OutboxTest extends TestCase
{
    private ?Rig $rig = null;

    protected function tearDown(): void
    {
        $this->rig?->stop();
    }

    public static function kinds(): array
    {
        return Database::kinds();
    }

    /** @dataProvider kinds */
    #[DataProvider('kinds')]
    public function testOnlyACommittedRowBecomesAJobAndNoneNeedsRedis(string $kind): void
    {
        $database = self::database($kind);
        $pdo = $database->connect();
        $offline = new Client(new Redis());
        $pdo->beginTransaction();
        $lost = $offline->enqueueIn($pdo, 'default', new NewJob('order', new Order(1)));
        $pdo->rollBack();
        $pdo->beginTransaction();
        $kept = $offline->enqueueIn($pdo, 'default', new NewJob('order', new Order(2)));
        self::assertSame(0, $database->rows());
        $pdo->commit();
        self::assertSame(1, $database->rows());

        $client = $this->serve($database);

        $outcome = $client->wait('default', $kept, 30);
        self::assertSame([$kept->id, 2], [$outcome->id, $outcome->output]);
        $this->expectException(WaitTimeout::class);
        $client->wait('default', $lost, 0);
    }

    /** @dataProvider kinds */
    #[DataProvider('kinds')]
    public function testAJobArrivesUnchangedThroughAnyConnection(string $kind): void
    {
        $database = self::database($kind);
        $text = "Zoë 表\\' \"😀\" ? :name";
        $payloads = [$text, "a\0b", "\xbf\x27\x5c\xff", implode(array_map(chr(...), range(0, 255)))];
        $charsets = ['postgres' => ['UTF8', 'LATIN1', 'SJIS'], 'mysql' => ['utf8mb4', 'utf8', 'latin1', 'gbk']];
        $sent = [];
        foreach ($charsets[$kind] ?? [null] as $charset) {
            foreach ([false, true] as $emulates) {
                $pdo = $database->connect([PDO::ATTR_EMULATE_PREPARES => $emulates], $charset);
                foreach ($payloads as $payload) {
                    $job = new NewJob($text, new Bytes($payload), key: $text, meta: [$text => $text, '7' => 'x']);
                    $sent[] = $job->fields + ['id' => (new Client(new Redis()))->enqueueIn($pdo, 'default', $job)->id];
                }
            }
        }
        $binary = $database->connect()->query('SELECT COUNT(payload_bytes) FROM ackline_outbox')->fetchColumn();
        self::assertEquals(count($sent) * 3 / 4, $binary);

        $this->rig = new Rig();
        $this->rig->startRelay($database);

        $redis = $this->rig->redis();
        $this->rig->until('the rows are relayed', fn () => $redis->xLen('ackline:{default}') === count($sent));
        self::assertEquals($sent, array_values($redis->xRange('ackline:{default}', '-', '+')));
    }

    /** @dataProvider kinds */
    #[DataProvider('kinds')]
    public function testAWaitNeverGivesTheOutcomeOfAnEarlierJobWithTheId(string $kind): void
    {
        $database = self::database($kind);
        $pdo = $database->connect();
        $client = $this->serve($database);
        $job = fn (string $bytes) => new NewJob('reverse', new Bytes($bytes), id: 'again', dedupTtl: 0);
        $first = $client->enqueueIn($pdo, 'default', $job("\xff\0a"));
        self::assertSame("a\0\xff", $client->wait('default', $first, 30)->output->data);

        $pdo->beginTransaction();
        $stored = json_encode($client->enqueueIn($pdo, 'default', $job("\xfe\0b")));
        $second = new OutboxTicket(...json_decode($stored, true));
        try {
            $client->wait('default', $second, 0);
            self::fail('the row has not been committed');
        } catch (WaitTimeout) {
            $pdo->commit();
        }

        self::assertSame("b\0\xfe", $client->wait('default', $second, 30)->output->data);
        self::assertSame("a\0\xff", $client->wait('default', $first, 30)->output->data);
    }

    /** @dataProvider kinds */
    #[DataProvider('kinds')]
    public function testAFailureThrowsInEveryErrorMode(string $kind): void
    {
        $database = Database::fresh($kind);
        foreach ([PDO::ERRMODE_SILENT, PDO::ERRMODE_WARNING, PDO::ERRMODE_EXCEPTION] as $mode) {
            foreach ([false, true] as $emulates) {
                $pdo = $database->connect([PDO::ATTR_ERRMODE => $mode, PDO::ATTR_EMULATE_PREPARES => $emulates]);
                try {
                    (new Client(new Redis()))->enqueueIn($pdo, 'default', new NewJob('pid'));
                    self::fail('there is no table');
                } catch (PDOException $error) {
                    self::assertStringContainsString('ackline_outbox', $error->getMessage());
                }
                self::assertSame($mode, $pdo->getAttribute(PDO::ATTR_ERRMODE));
            }
        }
    }

    public function testABadQueueIsRefused(): void
    {
        $this->expectException(InvalidArgumentException::class);
        (new Client(new Redis()))->enqueueIn(self::database('sqlite')->connect(), 'a b', new NewJob('pid'));
    }

    public function testAJobWithItsOwnIdAndReplyStreamKeepsThemAndCannotBeAwaited(): void
    {
        $pdo = self::database('sqlite')->connect();
        $client = new Client(new Redis());
        $ticket = $client->enqueueIn($pdo, 'default', new NewJob('pid', id: 'mine', replyTo: 'inbox'));
        $fields = $pdo->query('SELECT fields FROM ackline_outbox')->fetchColumn();
        self::assertSame('{"id":"mine","reply_to":"inbox"}', $fields);

        $this->expectException(UnknownOutcome::class);
        $this->expectExceptionMessage('read its outcome from that stream');
        $client->wait('default', $ticket, 30);
    }

    public function testTheFakeRecordsJobsAndWritesNoRow(): void
    {
        $database = self::database('sqlite');
        $client = new FakeClient((new Worker())->handle('double', fn (int $number) => 2 * $number));
        $add = fn (NewJob $job) => $client->enqueueIn($database->connect(), 'default', $job);
        $tickets = [$add(new NewJob('double', 1)), $add(new NewJob('double', 2, id: 'again', dedupTtl: 0))];
        $client->drain();
        $tickets[] = $add(new NewJob('double', 3, id: 'again'));

        $outputs = array_map(fn (OutboxTicket $each) => $client->wait('default', $each, 1)->output, $tickets);
        self::assertSame([2, 4, 6], $outputs);
        self::assertSame(array_column($tickets, 'id'), array_column($client->jobs(), 'id'));
        self::assertSame(0, $database->rows());
    }

    private static function database(string $kind): Database
    {
        $database = Database::fresh($kind);
        $database->connect()->exec($database->schema());
        return $database;
    }

    private function serve(Database $database): Client
    {
        $this->rig = new Rig();
        $this->rig->startRelay($database);
        $this->rig->startWorker(['php', __DIR__ . '/programs/worker.php']);
        return new Client($this->rig->redis());
    }
}
