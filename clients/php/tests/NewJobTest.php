<?php

declare(strict_types=1);

namespace Ackline\Tests;

use Ackline\Bytes;
use Ackline\NewJob;
use Ackline\Tests\Values\Status;
use DateTimeImmutable;
use InvalidArgumentException;
use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\TestCase;

final class NewJobTest extends TestCase
{
    public static function mistakes(): array
    {
        return [
            [['id' => ''], 'id must be 1 to 256'],
            [['id' => '1700000000000-0'], 'entry id'],
            [['key' => "a\n"], 'key must be'],
            [['batch' => "\xff"], 'batch must be'],
            [['delay' => NAN], 'delay must be'],
            [['timeout' => 0], 'timeout must be'],
            [['timeout' => -INF], 'timeout must be'],
            [['expiresIn' => INF], '100 years'],
            [['backoff' => -1], 'backoff must not be negative'],
            [['maxBackoff' => NAN], 'maxBackoff must be'],
            [['expiresIn' => 1e12], '100 years'],
            [['maxAttempts' => 0], 'maxAttempts'],
            [['priority' => 101], 'priority must be a whole number from -100 to 100, not 101'],
            [['priority' => -101], 'not -101'],
            [['priority' => 1.5], 'not 1.5'],
            [['priority' => NAN], 'not NAN'],
            [['priority' => '5'], 'not "5"'],
            [['priority' => []], 'not array'],
            [['id' => 'a', 'debounce' => 0], 'debounce must be'],
            [['id' => 'a', 'debounce' => 1, 'maxWait' => 0], 'maxWait must be'],
            [['traceparent' => 'abc'], 'traceparent'],
            [['meta' => ['Delay' => '1s']], 'reserved'],
            [['meta' => ['_id' => 'a']], 'reserved'],
            [['meta' => ['count' => 1]], 'strings'],
            [['payload' => ["\xff"]], 'payload[0] is not UTF-8'],
            [['payload' => new DateTimeImmutable()], 'payload is of the class DateTimeImmutable'],
            [['payload' => (object) ["\0hidden" => 1]], 'starts with a null byte'],
            [['payload' => Status::Paid], 'pass its value'],
            [['payload' => (fn () => yield)()], 'cannot be built again'],
            [['payload' => [new Bytes('a')]], 'not a part'],
            [['payload' => new Bytes('')], 'empty'],
            [['encoding' => 'msgpack'], 'Bytes'],
        ];
    }

    /** @dataProvider mistakes */
    #[DataProvider('mistakes')]
    public function testRefuses(array $options, string $message): void
    {
        $this->expectException(InvalidArgumentException::class);
        $this->expectExceptionMessage($message);
        new NewJob('welcome', ...$options);
    }
}
