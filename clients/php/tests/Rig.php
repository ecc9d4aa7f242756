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
        $listener = stream_socket_server('tcp://127.0.0.1:0');
        $this->port = (int) explode(':', stream_socket_get_name($listener, false))[1];
        fclose($listener);
        $program = self::redisProgram();
        $this->start([$program, '--port', "$this->port", '--bind', '127.0.0.1', '--save', '', '--loglevel', 'warning']);
        register_shutdown_function($this->stop(...));
        $this->until('Redis answers', function (): bool {
            try {
                return $this->redis()->ping();
            } catch (RedisException) {
                return false;
            }
        });
    }

    public function redis(): Redis
    {
        $redis = new Redis();
        $redis->connect('127.0.0.1', $this->port);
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
                throw new RuntimeException("timed out until $what:\n" . file_get_contents("$this->folder/output"));
            }
            usleep(10_000);
        }
        return $result;
    }

    public function stop(): void
    {
        while (($process = array_pop($this->processes)) !== null) {
            proc_terminate($process);
            proc_close($process);
        }
        exec('rm -rf ' . escapeshellarg($this->folder));
    }

    private static function redisProgram(): string
    {
        static $found = null;
        $found ??= exec(escapeshellarg(dirname(__DIR__, 3) . '/scripts/find-redis') . ' --program');
        return explode(' ', $found, 2)[1] ?? throw new RuntimeException('there is no Redis to test with');
    }

    private static function binary(): string
    {
        $binary = getenv('ACKLINE_BINARY') ?: dirname(__DIR__, 3) . '/target/debug/ackline';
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
    private function start(array $command, array $environment = []): void
    {
        $output = ['file', "$this->folder/output", 'a'];
        $environment += $this->environment();
        $this->processes[] = proc_open($command, [['null'], $output, $output], $pipes, $this->folder, $environment);
    }
}
