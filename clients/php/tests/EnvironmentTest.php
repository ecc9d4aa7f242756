<?php

declare(strict_types=1);

namespace Ackline\Tests;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\TestCase;

/** Client::fromEnvironment(), in a PHP with phpredis and in one without. */
final class EnvironmentTest extends TestCase
{
    private const PASSWORD = 's3cret/:@';

    private Rig $rig;

    protected function setUp(): void
    {
        $this->rig = new Rig();
    }

    protected function tearDown(): void
    {
        $this->rig->stop();
    }

    public static function clients(): array
    {
        return [['phpredis'], ['Predis']];
    }

    /** @dataProvider clients */
    #[DataProvider('clients')]
    public function testLogsInAndSelectsTheDatabase(string $client): void
    {
        $redis = $this->rig->redis();
        $redis->rawCommand('ACL', 'SETUSER', 'web', 'on', '>' . self::PASSWORD, '~shop:*', '+xadd', '+select');
        $redis->rawCommand('ACL', 'SETUSER', 'default', 'resetpass', '>other');
        file_put_contents($file = "{$this->rig->folder}/password", self::PASSWORD . "\r\n");
        [$host, $password] = ["127.0.0.1:{$this->rig->port}", rawurlencode(self::PASSWORD)];
        $forms = [
            ['ACKLINE_REDIS' => " \"redis://web:$password@$host/3\" "],
            ['ACKLINE_REDIS' => '', 'REDIS_URL' => "valkey://$host?db=3&username=web&password=$password"],
            ['ACKLINE_REDIS' => "redis://web:old@$host/3", 'ACKLINE_REDIS_PASSWORD' => self::PASSWORD],
            ['ACKLINE_REDIS' => "redis://web@$host/3", 'ACKLINE_REDIS_PASSWORD_FILE' => $file],
        ];
        foreach ($forms as $variables) {
            self::assertSame([0, $client], $this->enqueue($client, $variables + ['ACKLINE_PREFIX' => 'shop']));
        }
        $redis->select(3);
        self::assertSame(4 * count($forms), $redis->xLen('shop:{q}'));
    }

    /** @dataProvider clients */
    #[DataProvider('clients')]
    public function testAUnixSocket(string $client): void
    {
        $this->rig->startRedis($port = Rig::freePort(), '--unixsocket', $path = "{$this->rig->folder}/redis.sock");
        self::assertSame([0, $client], $this->enqueue($client, ['ACKLINE_REDIS' => "unix://$path"]));
        self::assertSame(4, $this->rig->redis($port)->xLen('ackline:{q}'));
    }

    /** @dataProvider clients */
    #[DataProvider('clients')]
    public function testTlsVerifiesTheServerAndSendsTheClientsCertificate(string $client): void
    {
        [$cert, $key, $tlsPort] = ["{$this->rig->folder}/cert.pem", "{$this->rig->folder}/key.pem", Rig::freePort()];
        $this->rig->run([
            ...explode(' ', 'openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=jobs.test'),
            ...['-out', $cert, '-keyout', $key],
        ]);
        $files = ['--tls-cert-file', $cert, '--tls-key-file', $key, '--tls-ca-cert-file', $cert];
        $this->rig->startRedis($port = Rig::freePort(), '--tls-port', "$tlsPort", ...$files);
        $own = [
            'ACKLINE_REDIS' => "rediss://127.0.0.1:$tlsPort",
            'ACKLINE_REDIS_CERT_FILE' => $cert,
            'ACKLINE_REDIS_KEY_FILE' => $key,
        ];
        [$authority, $name] = [['ACKLINE_REDIS_CA_FILE' => $cert], ['ACKLINE_REDIS_TLS_SERVER_NAME' => 'jobs.test']];

        self::assertSame([0, $client], $this->enqueue($client, $own + $authority + $name));
        self::assertSame([0, $client], $this->enqueue($client, $own + ['ACKLINE_REDIS_INSECURE' => 'true']));
        self::assertNotSame(0, $this->enqueue($client, $own + $authority)[0]);
        self::assertNotSame(0, $this->enqueue($client, $own + $name)[0]);
        self::assertSame(8, $this->rig->redis($port)->xLen('ackline:{q}'));
    }

    /** @dataProvider clients */
    #[DataProvider('clients')]
    public function testFindsAClusterFromOneOfItsNodes(string $client): void
    {
        [$seed, $owner] = $this->rig->startCluster();
        self::assertSame([0, $client], $this->enqueue($client, ['ACKLINE_REDIS' => "redis://127.0.0.1:$seed"]));
        self::assertSame(4, $this->rig->redis($owner)->xLen('ackline:{q}'));
    }

    /** @dataProvider clients */
    #[DataProvider('clients')]
    public function testAsksTheSentinelsAgainAfterAFailover(string $client): void
    {
        [$next, $sentinelPort, $absent] = [Rig::freePort(), Rig::freePort(), Rig::freePort()];
        $this->rig->startRedis($next, '--repl-diskless-sync-delay', '0');
        file_put_contents("{$this->rig->folder}/sentinel.conf", "sentinel monitor jobs 127.0.0.1 {$this->rig->port} 2");
        $this->rig->startRedis($sentinelPort, 'sentinel.conf', '--sentinel');
        $this->rig->start(
            $this->program($client, 'gate'),
            ['ACKLINE_REDIS' => "redis+sentinel://127.0.0.1:$absent,127.0.0.1:$sentinelPort/jobs"],
        );
        $this->rig->until('the first job is there', fn () => $this->rig->redis()->xLen('ackline:{q}') === 1);

        $this->rig->redis($sentinelPort)->rawCommand('SENTINEL', 'REMOVE', 'jobs');
        $this->rig->redis($sentinelPort)->rawCommand('SENTINEL', 'MONITOR', 'jobs', '127.0.0.1', "$next", '2');
        $this->rig->redis()->rawCommand('REPLICAOF', '127.0.0.1', "$next");
        touch("{$this->rig->folder}/gate");

        $this->rig->until('the others are there', fn () => $this->rig->redis($next)->xLen('ackline:{q}') === 4);
        self::assertSame('second', current($this->rig->redis($next)->xRange('ackline:{q}', '-', '+'))['type']);
    }

    /** @dataProvider clients */
    #[DataProvider('clients')]
    public function testAMistakeIsNamedAndThePasswordIsNot(string $client): void
    {
        $this->rig->redis()->config('SET', 'requirepass', 'other');
        $host = "127.0.0.1:{$this->rig->port}";
        $mistakes = [
            ['WRONGPASS', "redis://:s3cret@$host"],
            ['holds a /', "redis://:s3cret/s3cret@$host"],
            ['scheme is unknown', "http://:s3cret@$host"],
            ['has no scheme', ":s3cret@$host"],
            ['there is no password', "redis://s3cret@$host"],
            ['different databases', "redis://:s3cret@$host/1?db=2"],
            ['contradicts', "redis://$host?password=s3cret&auth=s3cret2"],
            ['must start with rediss', "redis://:s3cret@$host?ssl_host=jobs.test"],
            ['cannot read absent.pem', "rediss://:s3cret@$host?ssl_ca_certs=absent.pem"],
            ["primary's name", "redis+sentinel://:s3cret@$host"],
        ];
        foreach ($mistakes as [$problem, $url]) {
            [$status, $output] = $this->enqueue($client, ['ACKLINE_REDIS' => $url]);
            self::assertNotSame(0, $status);
            self::assertStringContainsString($problem, $output);
            self::assertStringNotContainsString('s3cret', $output);
        }
    }

    /** @return array{int, string} */
    private function enqueue(string $client, array $variables): array
    {
        return $this->rig->run($this->program($client), $variables);
    }

    private function program(string $client, string ...$arguments): array
    {
        // An uncaught exception is then printed with the arguments of its calls.
        $settings = ['-d', 'display_errors=1', '-d', 'zend.exception_ignore_args=0'];
        $bare = ['-n', '-c', '/dev/null', '-d', 'include_path=' . get_include_path()];
        $php = ['php', ...($client === 'Predis' ? $bare : []), ...$settings];
        return [...$php, __DIR__ . '/programs/enqueue.php', ...$arguments];
    }
}
