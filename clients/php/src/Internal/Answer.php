<?php

declare(strict_types=1);

namespace Ackline\Internal;

use Ackline\Bytes;
use Ackline\DisableKey;
use Ackline\PermanentFailure;
use Ackline\RetryIn;
use Ackline\Snooze;
use JsonException;
use Throwable;

/**
 * Turns what a handler returned or threw into the line that ends its run.
 *
 * @internal
 */
final class Answer
{
    private const MAX_TEXT = 64 * 1024;

    /** @param list<array{queue: string, fields: array<string, string>}> $followUps */
    public static function returned(int $run, mixed $output, array $followUps, bool $retire): string
    {
        try {
            $members = $output instanceof Bytes
                ? '"output_base64":"' . base64_encode($output->data) . '"'
                : '"output":' . Json::encode($output);
        } catch (JsonException $error) {
            throw new PermanentFailure("the output has no JSON form: {$error->getMessage()}");
        }
        if ($followUps !== []) {
            $members .= ',"follow_ups":' . Json::encode($followUps);
        }
        if ($retire) {
            $members .= ',"retire":true';
        }
        $line = "{\"op\":\"done\",\"run\":$run,$members}";
        if (strlen($line) >= Channel::MAX_LINE) {
            throw new PermanentFailure('the output and the follow-ups are larger than 64 MiB');
        }
        return $line;
    }

    public static function suspended(int $run, bool $retire): string
    {
        return Json::encode(['op' => 'suspend', 'run' => $run] + ($retire ? ['retire' => true] : []));
    }

    public static function threw(int $run, Throwable $error, bool $retire = false): string
    {
        $ending = ['run' => $run] + ($retire ? ['retire' => true] : []);
        if ($error instanceof Snooze) {
            $snooze = ['op' => 'snooze', ...$ending, 'delay' => Field::delay('seconds', $error->seconds)];
            $reason = $error->getMessage() === '' ? [] : ['reason' => substr($error->getMessage(), 0, self::MAX_TEXT)];
            return Json::encodeLossy($snooze + $reason + ['throttle' => $error->throttle]);
        }
        $verdict = match (true) {
            $error instanceof PermanentFailure => ['permanent' => true],
            $error instanceof DisableKey => ['disable_key' => true],
            $error instanceof RetryIn => ['retry_in' => Field::delay('seconds', $error->seconds)],
            default => [],
        };
        $cause = $verdict !== [] && $error->getMessage() === '' ? $error->getPrevious() ?? $error : $error;
        $trace = $error instanceof DisableKey ? [] : ['trace' => substr(self::trace($cause), 0, self::MAX_TEXT)];
        return Json::encodeLossy(['op' => 'fail'] + $ending + $verdict + ['error' => [
            'class' => get_debug_type($cause),
            'message' => substr($cause->getMessage(), 0, self::MAX_TEXT),
            ...$trace,
        ]]);
    }

    /** getTraceAsString() can include the arguments of calls, which may be secrets. */
    private static function trace(Throwable $error): string
    {
        $lines = ["at {$error->getFile()}:{$error->getLine()}"];
        foreach ($error->getTrace() as $index => $frame) {
            /** @var array{file?: string, line?: int, class?: string, type?: string, function: string} $frame */
            $place = isset($frame['file'], $frame['line']) ? "{$frame['file']}:{$frame['line']}" : '[internal]';
            $lines[] = "#$index $place " . ($frame['class'] ?? '') . ($frame['type'] ?? '') . "{$frame['function']}()";
        }
        $cause = $error->getPrevious();
        if ($cause !== null) {
            $lines[] = 'Caused by ' . get_debug_type($cause) . ": {$cause->getMessage()}\n" . self::trace($cause);
        }
        return implode("\n", $lines);
    }
}
