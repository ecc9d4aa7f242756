<?php

declare(strict_types=1);

namespace Ackline\Tests;

use Ackline\Laravel\RedisVariables;
use Illuminate\Config\Repository;
use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\TestCase;

/** `queue:clear` must act on the Redis that the application dispatches to, and on no other. */
final class RedisVariablesTest extends TestCase
{
    public static function setUpBeforeClass(): void
    {
        require_once 'Illuminate/autoload.php';
    }

    public static function connections(): array
    {
        $url = fn (string $url) => ['ACKLINE_REDIS' => $url];
        $password = ['ACKLINE_REDIS_PASSWORD' => 'p@ss'];
        return [
            [['default' => ['url' => null, 'host' => '::1', 'password' => null]], $url('redis://[::1]:6379/0')],
            [['default' => ['url' => 'rediss://shop:p%40ss@a:1/2']], $url('rediss://shop@a:1/2') + $password],
            [['default' => ['host' => 'a', 'password' => ['shop', 'p@ss']]], $url('redis://shop@a:6379/0') + $password],
            [
                ['default' => ['host' => 'tls://a', 'context' => ['stream' => ['cafile' => '/ca.pem']]]],
                $url('rediss://a:6379/0') + ['ACKLINE_REDIS_CA_FILE' => '/ca.pem'],
            ],
            [['default' => ['host' => '/redis.sock', 'database' => '4']], $url('unix:///redis.sock?db=4')],
            [['default' => ['scheme' => 'unix', 'path' => '/redis.sock']], $url('unix:///redis.sock?db=0')],
            [
                ['clusters' => ['default' => [['host' => 'a', 'port' => 7000]]], 'options' => ['password' => 'p@ss']],
                $url('redis://a:7000/0') + $password,
            ],
        ];
    }

    /** @dataProvider connections */
    #[DataProvider('connections')]
    public function testDescribesAConnection(array $redis, array $variables): void
    {
        self::assertSame($variables, RedisVariables::of(new Repository(['database' => compact('redis')]), 'default'));
    }

    public function testDoesNotGuessTheAddressBehindSentinels(): void
    {
        $redis = ['default' => ['tcp://a:26379', 'options' => ['replication' => 'sentinel']]];
        $this->expectExceptionMessage('Set ACKLINE_REDIS');
        RedisVariables::of(new Repository(['database' => compact('redis')]), 'default');
    }
}
