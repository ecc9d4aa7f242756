<?php

declare(strict_types=1);

namespace Ackline\Internal;

use RuntimeException;

/** @internal */
final class Socket implements Channel
{
    /** @param resource $stream */
    private function __construct(private $stream)
    {
    }

    public static function connect(string $path): self
    {
        $stream = @stream_socket_client("unix://$path", $code, $reason, 10);
        if ($stream === false) {
            throw new RuntimeException("cannot connect to the worker's socket $path: $reason", (int) $code);
        }
        // Otherwise default_socket_timeout would end a process that has been idle for a minute.
        stream_set_timeout($stream, -1);
        return new self($stream);
    }

    /** Waits for the next line. Null means that the worker has closed the socket. */
    public function next(): ?string
    {
        $line = @fgets($this->stream);
        return $line !== false && str_ends_with($line, "\n") ? $line : null;
    }

    public function send(string $line): void
    {
        for ($rest = "$line\n"; $rest !== ''; $rest = substr($rest, $written)) {
            $written = @fwrite($this->stream, $rest) ?: self::abandon();
        }
    }

    public function receive(float $seconds): ?string
    {
        return $this->becomesReadable($seconds) ? $this->next() ?? self::abandon() : null;
    }

    public function becomesReadable(float $seconds): bool
    {
        $readable = [$this->stream];
        $none = null;
        // A signal makes this warn and return false, which is as good as a wait that ended early.
        return (bool) @stream_select($readable, $none, $none, (int) $seconds, (int) (fmod($seconds, 1) * 1e6));
    }

    /** The job will run elsewhere, so it must stop here, and an exception could be caught. */
    private static function abandon(): never
    {
        error_log('The Ackline worker has gone, so this process exits.');
        exit(1);
    }
}
