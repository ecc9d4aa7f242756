<?php

declare(strict_types=1);

namespace Ackline\Internal;

use Ackline\Bytes;
use Ackline\DisableKey;
use Ackline\InvalidValue;
use Ackline\NewJob;
use Ackline\PermanentFailure;
use Ackline\RetryIn;
use Ackline\Snooze;
use Throwable;

/**
 * Turns what a handler returned or threw into the line that ends its run.
 *
 * @internal
 *
 * @phpstan-import-type Description from NewJob
 */
final class Answer
{
    private const MAX_TEXT = 64 * 1024;
    private const MAX_TRACE = 1024 * 1024;

    /** @param list<Description> $followUps */
    public static function returned(int $run, Handler $handler, mixed $output, array $followUps, bool $retire): string
    {
        $start = "{\"op\":\"done\",\"run\":$run"
            . ($followUps === [] ? '' : ',"follow_ups":' . Json::encode($followUps))
            . ($retire ? ',"retire":true' : '');
        try {
            $line = $output instanceof Bytes
                ? "$start,\"output_base64\":\"" . base64_encode($output->data) . '"}'
                : "$start,\"output\":{$handler->encode($output)}}";
            if (strlen($line) < Channel::MAX_LINE) {
                return $line;
            }
            $problem = 'the output and the follow-ups are larger than 64 MiB';
        } catch (InvalidValue $refusal) {
            $problem = $refusal->getMessage();
        }
        // The work is done, so the job succeeds without its output.
        $line = "$start," . substr(Json::encodeLossy(['output_error' => $problem]), 1);
        return strlen($line) < Channel::MAX_LINE ? $line : throw new PermanentFailure('the follow-ups are over 64 MiB');
    }

    public static function suspended(int $run, bool $retire): string
    {
        return Json::encode(['op' => 'suspend', 'run' => $run] + ($retire ? ['retire' => true] : []));
    }

    public static function cleanedUp(int $run, bool $retire): string
    {
        return Json::encode(['op' => 'done', 'run' => $run, 'output' => null] + ($retire ? ['retire' => true] : []));
    }

    public static function threw(int $run, Throwable $error, bool $retire = false): string
    {
        $ending = ['run' => $run] + ($retire ? ['retire' => true] : []);
        if ($error instanceof Snooze) {
            $snooze = ['op' => 'snooze', ...$ending, 'delay' => Field::delay('seconds', $error->seconds)];
            $reason = $error->getMessage() === '' ? [] : ['reason' => substr($error->getMessage(), 0, self::MAX_TEXT)];
            $place = $error instanceof Hold ? ['front' => true] : [];
            return Json::encodeLossy($snooze + $reason + $place + ['throttle' => $error->throttle]);
        }
        $verdict = match (true) {
            $error instanceof PermanentFailure => ['permanent' => true],
            $error instanceof DisableKey => ['disable_key' => true],
            $error instanceof RetryIn => ['retry_in' => Field::delay('seconds', $error->seconds)]
                + ($error instanceof RetryAgain ? ['again' => true] : []),
            default => [],
        };
        $cause = $verdict !== [] && $error->getMessage() === '' ? $error->getPrevious() ?? $error : $error;
        // A disabled key shows this error as its reason, where frames would be in the way.
        $trace = Trace::of($cause, withFrames: !$error instanceof DisableKey);
        return Json::encodeLossy(['op' => 'fail'] + $ending + $verdict + ['error' => [
            'class' => get_debug_type($cause),
            'message' => substr($cause->getMessage(), 0, self::MAX_TEXT),
            ...($trace === '' ? [] : ['trace' => substr($trace, 0, self::MAX_TRACE)]),
        ]]);
    }
}
