<?php

declare(strict_types=1);

namespace Ackline\Tests;

use Ackline\Bytes;
use Ackline\NewJob;
use InvalidArgumentException;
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
            [['expiresIn' => 1e12], '100 years'],
            [['maxAttempts' => 0], 'maxAttempts'],
            [['id' => 'a', 'debounce' => 0], 'debounce must be'],
            [['id' => 'a', 'debounce' => 1, 'maxWait' => 0], 'maxWait must be'],
            [['traceparent' => 'abc'], 'traceparent'],
            [['meta' => ['Delay' => '1s']], 'reserved'],
            [['meta' => ['_id' => 'a']], 'reserved'],
            [['meta' => ['count' => 1]], 'strings'],
            [['payload' => ["\xff"]], 'no JSON form'],
            [['payload' => [new Bytes('a')]], 'not a part'],
            [['payload' => new Bytes('')], 'empty'],
            [['encoding' => 'msgpack'], 'Bytes'],
        ];
    }

    /** @dataProvider mistakes */
    public function testRefuses(array $options, string $message): void
    {
        $this->expectException(InvalidArgumentException::class);
        $this->expectExceptionMessage($message);
        new NewJob('welcome', ...$options);
    }
}
