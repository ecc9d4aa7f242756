<?php

declare(strict_types=1);

namespace Ackline\Internal\Values;

use Ackline\InvalidValue;
use Ackline\PermanentFailure;
use Ackline\Snooze;
use Exception;
use Throwable;

/**
 * A problem somewhere inside a value. It collects its path on the way out, so that a good value pays for no paths.
 * Its message continues a sentence that starts with the path, and never quotes the value.
 *
 * @internal
 */
final class Mismatch extends Exception
{
    private const SNOOZE_SECONDS = 60;
    private const LONGEST_PATH = 300;

    private string $path = '';

    public function __construct(string $problem, ?Throwable $previous = null, public readonly bool $isUnknown = false)
    {
        parent::__construct($problem, 0, $previous);
    }

    public function under(int|string $key): self
    {
        $this->path = match (true) {
            is_int($key) => "[$key]",
            preg_match('/^[A-Za-z_]\w*$/D', $key) === 1 => ".$key",
            default => '[' . (string) json_encode($key, JSON_INVALID_UTF8_SUBSTITUTE | JSON_UNESCAPED_SLASHES) . ']',
        } . $this->path;
        return $this;
    }

    /** For the caller that has passed the value. */
    public function refusal(string $root, string $advice = ''): InvalidValue
    {
        return new InvalidValue($this->pathFrom($root), $this->getMessage() . $advice, $this->getPrevious());
    }

    /** For the job that has received the value. A newer process may know a member that this one does not. */
    public function verdict(string $root): Snooze|PermanentFailure
    {
        $message = "{$this->pathFrom($root)} {$this->getMessage()}";
        return $this->isUnknown
            ? new Snooze(self::SNOOZE_SECONDS, $message)
            : new PermanentFailure($message, 0, $this->getPrevious());
    }

    private function pathFrom(string $root): string
    {
        $isLong = strlen($this->path) > self::LONGEST_PATH;
        return $root . ($isLong ? substr($this->path, 0, self::LONGEST_PATH) . '...' : $this->path);
    }
}
