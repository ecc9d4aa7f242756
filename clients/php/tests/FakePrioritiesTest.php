<?php

declare(strict_types=1);

namespace Ackline\Tests;

use Ackline\Job;
use Ackline\NewJob;
use Ackline\Testing\FakeClient;
use Ackline\Worker;
use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\TestCase;

final class FakePrioritiesTest extends TestCase
{
    /** Each has the jobs' options by their names, and the order in which they run. */
    public static function backlogs(): array
    {
        return [
            'higher first, and equal ones in order' => [
                ['low' => ['priority' => -1], 'plain' => [], 'one' => ['priority' => 5], 'two' => ['priority' => 5]],
                ['one', 'two', 'plain', 'low'],
            ],
            'a key keeps its order' => [
                [
                    'a1' => ['key' => 'a'],
                    'a2' => ['key' => 'a', 'priority' => 9],
                    'none' => [],
                    'b' => ['key' => 'b', 'priority' => 5],
                ],
                ['b', 'a1', 'a2', 'none'],
            ],
            'a callback waits for its batch' => [
                ['member' => ['batch' => 'b'], 'callback' => ['afterBatch' => 'b', 'priority' => 9]],
                ['member', 'callback'],
            ],
        ];
    }

    /** @dataProvider backlogs */
    #[DataProvider('backlogs')]
    public function testRunsJobsInOrder(array $backlog, array $order): void
    {
        $started = [];
        $client = new FakeClient((new Worker())->handle('note', function (string $name, Job $job) use (&$started) {
            $started[$name] = $job->meta;
        }));
        foreach ($backlog as $name => $options) {
            $client->enqueue('q', new NewJob('note', $name, ...$options));
        }
        $client->drain();
        self::assertSame(array_fill_keys($order, []), $started);
    }

    public function testAFollowUpAndAChildHaveOnlyTheirOwnPriority(): void
    {
        $worker = (new Worker())->handle('next', fn () => null)->handle('urgent', function (mixed $_, Job $job): void {
            $job->workflow()->call('plain', new NewJob('next', 1));
            $job->workflow()->call('lowered', new NewJob('next', 2, priority: -4));
            $job->followUp(new NewJob('next', 3));
            $job->followUp(new NewJob('next', 4, priority: 3));
        });
        $client = new FakeClient($worker);
        $client->enqueue('q', new NewJob('urgent', priority: 7));
        $client->drain();
        self::assertSame([7, 0, -4, 0, 3], array_column($client->jobs(), 'priority'));
    }
}
