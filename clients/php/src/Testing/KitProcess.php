<?php

declare(strict_types=1);

namespace Ackline\Testing;

use Ackline\Internal\Binary;
use Ackline\Internal\Json;
use LogicException;
use RuntimeException;

/**
 * A process of `ackline kit`, which lasts as long as this object.
 *
 * @internal
 */
final class KitProcess
{
    private const ADVICE = 'To test a workflow, install the ackline binary of the same version as this library, '
        . 'and put it on the PATH or name it in ACKLINE_BINARY.';

    private readonly int|false $owner;

    /**
     * @param resource $process
     * @param resource $input
     * @param resource $output
     * @param resource $errors
     */
    private function __construct(private $process, private $input, private $output, private $errors)
    {
        $this->owner = getmypid();
    }

    /** @param array<string, mixed> $hello */
    public static function start(array $hello): self
    {
        $binary = Binary::find(self::ADVICE);
        // Nothing reads this until the process has exited, so a pipe could fill up.
        $errors = tmpfile() ?: throw new RuntimeException('cannot create a temporary file for `ackline kit`');
        $pipes = [];
        $process = @proc_open([$binary, 'kit'], [['pipe', 'r'], ['pipe', 'w'], $errors], $pipes);
        if ($process === false || !isset($pipes[0], $pipes[1])) {
            throw new RuntimeException("cannot start $binary. " . self::ADVICE);
        }
        $kit = new self($process, $pipes[0], $pipes[1], $errors);
        $kit->send($hello);
        return $kit;
    }

    public function __destruct()
    {
        // A handler's fork may hold the pipes open, and must not end its parent's process when it exits.
        if (getmypid() === $this->owner) {
            proc_terminate($this->process, 9);
            proc_close($this->process);
        }
    }

    /** @param array<string, mixed>|string $message */
    public function send(array|string $message): void
    {
        // If the process has exited, the next receive() finds out why.
        @fwrite($this->input, (is_string($message) ? $message : Json::encode($message)) . "\n");
    }

    /** The answer to a request. Anything else would leave the handler waiting for ever. */
    public function reply(): string
    {
        $line = $this->receive();
        return preg_match('/^\{\s*"op":\s*"reply"/', $line) === 1
            ? $line
            : throw new RuntimeException('`ackline kit` has not answered a request, but has said ' . rtrim($line));
    }

    /** @throws LogicException if the test has asked for something impossible. */
    public function receive(): string
    {
        $line = fgets($this->output);
        if ($line === false) {
            rewind($this->errors);
            $printed = trim((string) stream_get_contents($this->errors));
            throw new RuntimeException(ltrim("$printed\n`ackline kit` has exited. ") . self::ADVICE);
        }
        /** @var array{op: string, message?: string}|null $message Null is for a value that is beyond PHP. */
        $message = json_decode($line, true);
        return ($message['op'] ?? null) === 'error' ? throw new LogicException($message['message'] ?? '') : $line;
    }
}
