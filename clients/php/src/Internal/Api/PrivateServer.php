<?php

declare(strict_types=1);

namespace Ackline\Internal\Api;

use Ackline\AdminError;
use Ackline\Internal\Binary;
use Ackline\Internal\Environment;
use Ackline\Internal\Redis\Prefix;
use RuntimeException;
use SensitiveParameter;

/**
 * A child process of `ackline private-api`. It starts with the first request, and exits when its stdin closes.
 *
 * @internal
 */
final class PrivateServer implements Server
{
    private const ADVICE = 'To manage jobs, install the ackline binary of the same version as this library, '
        . 'and put it on the PATH or name it in ACKLINE_BINARY.';
    private const REDIS_VARIABLE = '/^(ACKLINE_(REDIS|SENTINEL)|REDIS_URL$)/D';
    private const EXIT_NANOSECONDS = 500_000_000;

    private readonly string $token;
    /** @var array{process: resource, input: resource, path: string, owner: int|false}|null */
    private ?array $child = null;

    /** @param array<string, string> $redis The variables that describe Redis. No others of that kind are passed on. */
    public function __construct(#[SensitiveParameter] private readonly array $redis, private readonly Prefix $prefix)
    {
        $this->token = bin2hex(random_bytes(24));
    }

    /** @return array<string, string> Those of this process, wherever a loader of .env files has put them. */
    public static function redisVariables(): array
    {
        $variables = [];
        foreach (array_keys(getenv() + $_ENV + $_SERVER) as $name) {
            $value = preg_match(self::REDIS_VARIABLE, (string) $name) === 1 ? Environment::secret("$name") : null;
            if ($value !== null) {
                $variables["$name"] = $value;
            }
        }
        return $variables;
    }

    public function __destruct()
    {
        $this->close();
    }

    public function connect()
    {
        // A fork starts a child of its own, since its parent's can go at any time.
        $stream = $this->child !== null && $this->child['owner'] === getmypid()
            ? @stream_socket_client("unix://{$this->child['path']}")
            : false;
        $stream = $stream ?: @stream_socket_client("unix://{$this->start()}");
        if ($stream === false) {
            throw new AdminError('cannot connect to `ackline private-api`', 503);
        }
        // The child has its own limit for a Redis that does not answer.
        stream_set_timeout($stream, -1);
        return $stream;
    }

    public function root(): string
    {
        return '';
    }

    public function headers(): array
    {
        return ['Host' => 'localhost', 'Authorization' => "Bearer $this->token"];
    }

    public function close(): void
    {
        if ($this->child === null) {
            return;
        }
        ['process' => $process, 'input' => $input, 'owner' => $owner] = $this->child;
        $this->child = null;
        fclose($input);
        if ($owner !== getmypid()) {
            return;
        }
        $deadline = hrtime(true) + self::EXIT_NANOSECONDS;
        while (proc_get_status($process)['running']) {
            // A fork of this process may still hold its stdin open.
            if (hrtime(true) > $deadline) {
                proc_terminate($process, 9);
            }
            usleep(500);
        }
        proc_close($process);
    }

    /** @return array<string, string> */
    public function __debugInfo(): array
    {
        return ['prefix' => $this->prefix->name];
    }

    /** @return string The path of its socket. */
    private function start(): string
    {
        $this->close();
        try {
            $binary = Binary::find(self::ADVICE);
        } catch (RuntimeException $missing) {
            throw new AdminError($missing->getMessage(), 503);
        }
        // Nothing reads this while the child lives, so a pipe could fill up.
        $errors = tmpfile() ?: throw new AdminError('cannot create a temporary file for `ackline private-api`', 503);
        $pipes = [];
        $streams = [['pipe', 'r'], ['pipe', 'w'], $errors];
        $process = @proc_open([$binary, 'private-api'], $streams, $pipes, null, $this->environment());
        if ($process === false || !isset($pipes[0], $pipes[1])) {
            throw new AdminError("cannot start $binary. " . self::ADVICE, 503);
        }
        $path = rtrim((string) fgets($pipes[1]), "\n");
        $this->child = ['process' => $process, 'input' => $pipes[0], 'path' => $path, 'owner' => getmypid()];
        if ($path === '') {
            $this->close();
            rewind($errors);
            $printed = trim((string) stream_get_contents($errors));
            throw new AdminError('`ackline private-api` did not start: ' . ($printed ?: self::ADVICE), 503);
        }
        return $path;
    }

    /** @return array<string, string> */
    private function environment(): array
    {
        $isGeneral = static fn (int|string $name): bool => preg_match(self::REDIS_VARIABLE, "$name") !== 1;
        return ['ACKLINE_API_TOKEN' => $this->token, Prefix::VARIABLE => $this->prefix->name]
            + $this->redis
            + array_filter(getenv(), $isGeneral, ARRAY_FILTER_USE_KEY);
    }
}
