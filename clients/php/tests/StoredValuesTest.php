<?php

declare(strict_types=1);

namespace Ackline\Tests;

use Ackline\Client;
use Ackline\Internal\Channel;
use Ackline\Job;
use Ackline\Tests\Values\Sample;
use Ackline\Worker;
use PHPUnit\Framework\TestCase;

/** The fixture has the JSON that release 0.1.1 wrote for some values, and what its handlers got for that. */
final class StoredValuesTest extends TestCase
{
    public function testJobsAndSignalsArriveAsTheyDid(): void
    {
        $rig = new Rig();
        $rig->startWorker(['php', __DIR__ . '/programs/values.php']);
        $add = fn (array $fields) => $rig->redis()->xAdd('ackline:{default}', '*', $fields);
        $run = fn (array $fields) => (new Client($rig->redis()))->wait('default', $fields['id'] ?? $add($fields), 30);

        foreach (self::fixture() as $name => $value) {
            self::assertSame($value['arrived'], $run(['type' => 'take arrays', 'payload' => $value['stored']])->output);

            $add(['ackline.signal' => 'go', 'ackline.job' => $name, 'payload' => $value['stored']]);
            $add(['type' => 'signal', 'payload' => 'true', 'id' => $name]);
            self::assertSame($value['arrived'], $run(['id' => $name])->output);

            if (isset($value['arrived as an Order'])) {
                $outcome = $run(['type' => 'take order', 'payload' => $value['stored']]);
                self::assertSame($value['arrived as an Order'], $outcome->output);
            }
        }
        $rig->stop();
    }

    public function testStepResultsAndCheckpointsArriveAsTheyDid(): void
    {
        $worker = (new Worker())->fallback(fn (mixed $payload, Job $job) => [
            Sample::fingerprint($job->checkpoint()),
            Sample::fingerprint($job->workflow()->step('stored', fn (): Order => new Order(0))),
        ]);
        foreach (self::fixture() as ['stored' => $json, 'arrived' => $arrived]) {
            $channel = $this->createStub(Channel::class);
            $channel->method('receive')
                ->willReturn('{"op":"reply","run":1,"request":1,"status":"ready","value":' . $json . '}');
            $line = '{"op":"run","run":1,"id":"a","queue":"q","attempt":1,"max_attempts":1,"idempotency_key":"a",'
                . '"meta":{},"timeout_ms":1000,"checkpoint":' . $json . '}';

            self::assertSame([$arrived, $arrived], json_decode($worker->answer($line, $channel))->output);
        }
    }

    private static function fixture(): array
    {
        return json_decode(file_get_contents(__DIR__ . '/fixtures/values.json'), true);
    }
}
