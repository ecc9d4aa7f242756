<?php

declare(strict_types=1);

namespace Ackline\Tests;

use Ackline\Admin;
use Ackline\AdminError;
use Ackline\Bytes;
use Ackline\Client;
use Ackline\NewJob;
use Closure;
use InvalidArgumentException;
use PHPUnit\Framework\TestCase;

final class AdminTest extends TestCase
{
    private const TOKEN = 'a-token-that-is-long-enough';

    private Rig $rig;
    private Client $client;
    private Admin $admin;

    protected function setUp(): void
    {
        $this->rig = new Rig();
        $this->client = new Client($this->rig->redis());
        $this->admin = Admin::fromRedis("redis://127.0.0.1:{$this->rig->port}");
    }

    protected function tearDown(): void
    {
        $this->admin->close();
        $this->rig->stop();
    }

    public function testShowsAJobInEachStateAndActsOnIt(): void
    {
        $id = 'a/b ?%#é';
        $this->client->enqueue('default', new NewJob('throw', ['n' => 1], $id, 'acme', meta: ['by' => 'ada']));
        $this->admin->setPriority('default', $id, 7);
        $job = $this->admin->job('default', $id);
        self::assertSame(
            [$id, 'waiting', 'throw', 'acme', 7, ['n' => 1], ['by' => 'ada'], null],
            [$job->id, $job->state, $job->type, $job->key, $job->priority, $job->payload, $job->meta, $job->outcome],
        );
        self::assertEqualsWithDelta(time(), $job->enqueuedAt->getTimestamp(), 60);

        $this->work();
        $job = $this->untilState($id, 'retrying');
        self::assertSame([1, 'failed'], [$job->attempts, $job->history[0]->kind]);
        $this->admin->retry('default', $id);
        $this->rig->until('it has failed again', fn () => $this->admin->job('default', $id)->attempts === 2);
        self::assertSame('cancelled', $this->admin->cancel('default', $id));
        self::assertSame(409, self::refusal(fn () => $this->admin->setPriority('default', $id, 1))->status);

        $dead = $this->client->enqueueAndWait('default', new NewJob('throw', maxAttempts: 1), 30)->id;
        $this->admin->delete('default', $dead);
        self::assertNull($this->admin->job('default', $dead));
        self::assertSame(404, self::refusal(fn () => $this->admin->cancel('default', $dead))->status);
    }

    public function testShowsProgressLogsAndErrors(): void
    {
        $this->work();
        $dead = $this->client->enqueueAndWait('default', new NewJob('throw', new Bytes("\xff"), maxAttempts: 1), 30);
        $job = $this->admin->job('default', $dead->id);
        self::assertSame(['DomainException', "\xff"], [$job->outcome->errorClass, $job->payload->data]);

        $id = $this->client->enqueue('default', new NewJob('report'));
        $this->rig->until('it has reported', fn () => $this->admin->job('default', $id)->progress === ['page' => 2]);
        self::assertSame([0, 1], [$this->admin->retryDead('default', 'other'), $this->admin->retryDead('default')]);
        self::assertSame('stopping', $this->admin->cancel('default', $id));
        self::assertSame(['halfway'], array_column($this->untilState($id, 'cancelled')->log, 'message'));
        self::assertSame(['default'], array_column($this->admin->queues(), 'name'));
    }

    public function testListsPausesLimitsAndClearsQueuesAndKeys(): void
    {
        $jobs = array_map(fn (int $n) => new NewJob($n <= 111 ? 'a' : 'b', key: 'k' . $n % 2), range(1, 450));
        $ids = $this->client->enqueueMany('default', $jobs);
        self::assertSame($ids, array_column(iterator_to_array($this->admin->jobs('default', 'waiting')), 'id'));
        self::assertSame(111, iterator_count($this->admin->jobs('default', 'waiting', type: 'a')));
        self::assertSame(225, iterator_count($this->admin->jobs('default', 'waiting', key: 'k0')));

        $this->admin->pause('default', 'k0');
        self::assertSame([true, false], [$this->admin->key('default', 'k0')->paused, $this->queue()->paused]);
        self::assertContains('k0', array_column([...$this->admin->keys('default')], 'key'));
        $this->admin->resume('default', 'k0');
        $this->admin->pause('default');
        self::assertSame([false, true], [$this->admin->key('default', 'k0')->paused, $this->queue()->paused]);
        $this->admin->resume('default');

        $this->admin->setLimits('default', ['limit' => 5]);
        self::assertSame([5, false], [$this->queue()->limits['limit'], $this->queue()->paused]);
        $this->admin->resetLimits('default');
        self::assertNull($this->queue()->limits['limit'] ?? null);
        $misspelt = self::refusal(fn () => $this->admin->setLimits('default', ['limt' => 5], 'k0'));
        self::assertStringContainsString('limt', $misspelt->getMessage());

        self::assertSame([225, 225], [$this->admin->clear('default', 'k1'), $this->admin->clear('default')]);
        self::assertSame(0, array_sum((array) $this->admin->counts('default')));
    }

    public function testAScheduleAddsItsJobWithItsMetadata(): void
    {
        $job = new NewJob('meta', meta: ['by' => 'ada'], backoff: 1, atMostOnce: true);
        $schedule = $this->admin->setSchedule('default', 'tick', $job, every: 1);
        self::assertSame(['tick', 1.0, 'meta'], [$schedule->name, $schedule->every, $schedule->type]);
        $this->work();
        $ran = $this->rig->until('it has run', fn () => $this->admin->jobs('default', 'succeeded')->current());
        self::assertSame('ada', $this->admin->job('default', $ran->id)->outcome->output['by']);

        $isPaused = fn () => array_column([...$this->admin->schedules('default')], 'paused');
        $this->admin->pauseSchedule('default', 'tick');
        self::assertSame([true], $isPaused());
        $this->admin->resumeSchedule('default', 'tick');
        self::assertSame([false], $isPaused());
        $this->admin->removeSchedule('default', 'tick');
        self::assertSame([], $isPaused());

        $nightly = $this->admin->setSchedule('default', 'nightly', $job, '30 2 * * *', timezone: 'Asia/Tokyo');
        self::assertSame('17:30', gmdate('H:i', $nightly->nextRuns[0]->getTimestamp()));
    }

    public function testItsBinaryOutlivesAForkIsReplacedAfterACrashAndLeavesNothing(): void
    {
        mkdir($temporary = "{$this->rig->folder}/tmp");
        (new Client($this->rig->redis(), 'shop'))->enqueue('default', new NewJob('a'));
        $environment = ['TMPDIR' => $temporary, 'ACKLINE_BINARY' => Rig::binary(), 'ACKLINE_PREFIX' => 'shop'];
        self::assertSame([0, '11111'], $this->rig->run(['php', __DIR__ . '/programs/admin.php'], $environment));
        self::assertSame([], glob("$temporary/*"));
    }

    public function testCallsServeWithAToken(): void
    {
        $url = 'http://' . ($address = '127.0.0.1:' . ($port = Rig::freePort()));
        $this->rig->start([Rig::binary(), 'serve', '--listen', $address], ['ACKLINE_API_TOKEN' => self::TOKEN]);
        $this->rig->until('it listens', fn () => @fsockopen('127.0.0.1', $port));
        $this->client->enqueue('default', new NewJob('a'));

        $remote = Admin::fromUrl("$url/api/v1/", self::TOKEN . "\n");
        self::assertSame(1, $remote->counts('default')->waiting);
        self::assertStringNotContainsString(self::TOKEN, print_r($remote, true));
        self::assertSame(401, self::refusal(fn () => Admin::fromUrl($url, 'wrong')->job('default', 'a'))->status);
        // A wrong path must not pass for a job that does not exist.
        self::assertSame(502, self::refusal(fn () => Admin::fromUrl("$url/x", 'a')->job('default', 'a'))->status);
    }

    public function testReadsChunksFromAProxyAndNoticesAnAnswerThatIsCutOff(): void
    {
        $head = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
        $answers = ["{$head}d\r\n{\"cancelled\":\r\n2\r\n7}\r\n0\r\n\r\n", "{$head}d\r\n{\"can"];
        $port = Rig::freePort();
        $this->rig->start(['php', __DIR__ . '/programs/proxy.php', "$port", ...$answers]);
        $this->rig->until('it listens', fn () => str_contains($this->rig->output(), 'listening'));

        $remote = Admin::fromUrl("http://127.0.0.1:$port", self::TOKEN);
        self::assertSame(7, $remote->clear('default'));
        self::assertSame(503, self::refusal(fn () => $remote->clear('default'))->status);
    }

    public function testSaysWhatIsWrongWithoutShowingASecret(): void
    {
        $admin = Admin::fromRedis('redis://:hunter2@127.0.0.1:port');
        $error = self::refusal(fn () => $admin->queues());
        self::assertStringContainsString('did not start', $error->getMessage());
        self::assertStringNotContainsString('hunter2', $error->getMessage() . print_r($admin, true));

        [$status, $output] = $this->rig->run(['php', __DIR__ . '/programs/admin.php'], ['ACKLINE_BINARY' => '/none']);
        self::assertSame(255, $status);
        self::assertStringContainsString('ACKLINE_BINARY is /none, which is not a program', $output);

        $this->expectException(InvalidArgumentException::class);
        $this->admin->clear('default', '');
    }

    private function work(): void
    {
        $this->rig->startWorker(['php', __DIR__ . '/programs/worker.php']);
    }

    private function queue(): Admin\QueueInfo
    {
        return $this->admin->queue('default');
    }

    private function untilState(string $id, string $state): Admin\JobInfo
    {
        $this->rig->until("the job is $state", fn () => $this->admin->job('default', $id)->state === $state);
        return $this->admin->job('default', $id);
    }

    private static function refusal(Closure $request): AdminError
    {
        try {
            $request();
        } catch (AdminError $error) {
            return $error;
        }
        self::fail('the request was not refused');
    }
}
