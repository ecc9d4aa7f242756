<?php

declare(strict_types=1);

namespace Ackline\Tests;

use Closure;
use Redis;
use RedisException;
use RuntimeException;

/** A Redis of its own, a folder, and workers. All of them end with stop(). */
final class Rig
{
    public readonly string $folder;
    public readonly int $port;
    /** @var list<resource> */
    private array $processes = [];

    public function __construct()
    {
        $this->folder = sys_get_temp_dir() . '/ackline-php-' . bin2hex(random_bytes(6));
        mkdir($this->folder);
        register_shutdown_function($this->stop(...));
        $this->port = self::freePort();
        $this->startRedis($this->port);
    }

    public static function freePort(): int
    {
        $listener = stream_socket_server('tcp://127.0.0.1:0');
        $port = (int) explode(':', stream_socket_get_name($listener, false))[1];
        fclose($listener);
        return $port;
    }

    public function startRedis(int $port, string ...$options): void
    {
        $this->start([
            self::redisProgram(),
            ...$options,
            ...['--port', "$port", '--bind', '127.0.0.1', '--save', '', '--loglevel', 'warning'],
        ]);
        $this->until('Redis answers', function () use ($port): bool {
            try {
                return $this->redis($port)->ping();
            } catch (RedisException $error) {
                return str_starts_with($error->getMessage(), 'NOAUTH');
            }
        });
    }

    /** @return array{int, int} The ports of a node without slots, and of the one that has them all. */
    public function startCluster(): array
    {
        $ports = [];
        foreach ([0, 1] as $index) {
            [$ports[$index], $bus] = [self::freePort(), self::freePort()];
            $options = ['--cluster-enabled', 'yes', '--cluster-port', "$bus", '--cluster-config-file', "$index.conf"];
            $this->startRedis($ports[$index], ...$options);
        }
        [$seed, $owner] = array_map($this->redis(...), $ports);
        $owner->rawCommand('CLUSTER', 'ADDSLOTSRANGE', '0', '16383');
        $seed->rawCommand('CLUSTER', 'MEET', '127.0.0.1', "$ports[1]", "$bus");
        $isUp = fn (Redis $node) => str_contains($node->rawCommand('CLUSTER', 'INFO'), 'cluster_state:ok');
        $this->until('the cluster is up', fn () => $isUp($seed) && $isUp($owner));
        return $ports;
    }

    public function redis(?int $port = null): Redis
    {
        $redis = new Redis();
        $redis->connect('127.0.0.1', $port ?? $this->port);
        return $redis;
    }

    /**
     * @param list<string> $program
     * @param array<string, string> $environment
     */
    public function startWorker(array $program, array $environment = []): void
    {
        $this->start(
            [self::binary(), 'worker', '--queue', 'default', '--concurrency', '1', '--pool', '--', ...$program],
            $environment + ['ACKLINE_BACKOFF' => '10ms', 'ACKLINE_GRACE' => '1s'],
        );
    }

    public function startRelay(Database $database): void
    {
        $this->start([self::binary(), 'outbox', 'run', '--poll-interval', '10ms'], $database->environment());
    }

    /**
     * Runs a program to its end.
     *
     * @param list<string> $command
     * @param array<string, string> $environment
     * @return array{int, string} Its exit code, and what it printed.
     */
    public function run(array $command, array $environment = []): array
    {
        $streams = [['null'], ['pipe', 'w'], ['redirect', 1]];
        $process = proc_open($command, $streams, $pipes, $this->folder, $environment + $this->environment());
        $output = stream_get_contents($pipes[1]);
        return [proc_close($process), $output];
    }

    /** What Redis and the workers have printed. */
    public function output(): string
    {
        return file_get_contents("$this->folder/output");
    }

    /** Does what Redis does to a client that has been idle for longer than its setting "timeout". */
    public function closeConnections(string $lastCommand): void
    {
        $redis = $this->redis();
        $clients = array_filter($redis->client('list'), fn (array $client) => $client['cmd'] === $lastCommand);
        foreach ($clients ?: throw new RuntimeException("no client has last sent $lastCommand") as $client) {
            $redis->rawCommand('CLIENT', 'KILL', 'ID', $client['id']);
        }
    }

    /** @return array<string, mixed> What `ackline job show` says. */
    public function show(string $id): array
    {
        $command = [self::binary(), 'job', 'show', 'default', $id, '--json'];
        $process = proc_open($command, [1 => ['pipe', 'w'], 2 => ['null']], $pipes, null, $this->environment());
        $job = json_decode(stream_get_contents($pipes[1]), true);
        proc_close($process);
        return $job ?? [];
    }

    public function until(string $what, Closure $condition): mixed
    {
        $deadline = time() + 30;
        while (!($result = $condition())) {
            if (time() > $deadline) {
                throw new RuntimeException("timed out until $what:\n{$this->output()}");
            }
            usleep(10_000);
        }
        return $result;
    }

    /** Sends SIGTERM to the process that was started last, and waits for its exit. */
    public function stopNewest(): void
    {
        $process = array_pop($this->processes);
        proc_terminate($process);
        proc_close($process);
    }

    public function stop(): void
    {
        while ($this->processes !== []) {
            $this->stopNewest();
        }
        exec('rm -rf ' . escapeshellarg($this->folder));
    }

    private static function redisProgram(): string
    {
        static $found = null;
        $found ??= exec(escapeshellarg(dirname(__DIR__, 3) . '/scripts/find-redis') . ' --program');
        return explode(' ', $found, 2)[1] ?? throw new RuntimeException('there is no Redis to test with');
    }

    public static function binary(): string
    {
        $binary = getenv('ACKLINE_BINARY');
        return realpath($binary) ?: throw new RuntimeException("$binary is missing; build it, or set ACKLINE_BINARY");
    }

    /** @return array<string, string> */
    private function environment(): array
    {
        return ['PATH' => getenv('PATH'), 'ACKLINE_REDIS' => "redis://127.0.0.1:$this->port"];
    }

    /**
     * @param list<string> $command
     * @param array<string, string> $environment
     */
    public function start(array $command, array $environment = []): void
    {
        $output = ['file', "$this->folder/output", 'a'];
        $environment += $this->environment();
        $this->processes[] = proc_open($command, [['null'], $output, $output], $pipes, $this->folder, $environment);
    }
}
