<?php

declare(strict_types=1);

namespace Ackline\Internal\Workflow;

use Ackline\Cancelled;
use Ackline\DisableKey;
use Ackline\Internal\Field;
use Ackline\Internal\Json;
use Ackline\Internal\Values\Type;
use Ackline\Internal\Values\Value;
use Ackline\InvalidValue;
use Ackline\PermanentFailure;
use Ackline\RetryIn;
use Ackline\Snooze;
use Ackline\Suspended;
use Closure;
use Throwable;

/**
 * One use of a step: its function runs for as long as the worker says so, or else its stored ending is repeated.
 *
 * @internal
 */
final class Step
{
    /** @param class-string|null $as */
    public function __construct(
        private readonly Journal $journal,
        private readonly string $name,
        private readonly ?string $as,
    ) {
    }

    /** @param array<string, string|int|bool> $options As the request has them. */
    public function run(Closure $function, array $options): mixed
    {
        $reply = $this->journal->ask('step', ['name' => $this->name] + $options);
        if (($reply['status'] ?? null) === 'failed') {
            throw StoredError::rebuild($this->name, $reply['value'] ?? null);
        }
        if (($reply['status'] ?? null) === 'ready') {
            $root = "the step \"$this->name\" is stored, and its result";
            return $this->as === null
                ? $reply['value'] ?? null
                : StoredValue::asInstance($root, StoredValue::withObjects($reply), $this->as);
        }
        $json = $this->runUntilSaved($function, $reply['step'] ?? null);
        // The first run gets a copy, as a replay does.
        return $this->as === null
            ? Json::decode($json)
            : StoredValue::asInstance('result', Json::decode($json, false), $this->as);
    }

    /** @return string The result, as JSON. */
    private function runUntilSaved(Closure $function, mixed $handle): string
    {
        while (true) {
            $step = '"step":' . Json::encode($handle);
            try {
                // A result that is refused is a failure too, or a handler that catches it would run the step again.
                $json = $this->encode($this->journal->insideStep($this->name, $function));
                $this->journal->request('save_step', "$step,\"value\":$json");
                return $json;
            } catch (Throwable $error) {
                if ($error instanceof Suspended || $error instanceof Cancelled) {
                    throw $error;
                }
                $reply = $this->journal->request('fail_step', "$step," . self::failure($error));
                $handle = ($reply['status'] ?? null) === 'run' ? $reply['step'] ?? $handle : throw $error;
            }
        }
    }

    private function encode(mixed $result): string
    {
        try {
            return $this->as === null
                ? Value::plain('result', $result, allowsObjects: false, forObjects: 'give step() its class in "as"')
                : Value::typed('result', $result, new Type([$this->as, 'null']));
        } catch (InvalidValue $refusal) {
            throw new PermanentFailure("the step \"$this->name\" cannot be stored: {$refusal->getMessage()}");
        }
    }

    /** @return string The members of a fail_step that tell of the error, as JSON. */
    private static function failure(Throwable $error): string
    {
        $verdict = match (true) {
            $error instanceof PermanentFailure => ['permanent' => true],
            $error instanceof DisableKey => ['disable_key' => true],
            $error instanceof Snooze
                => ['delay' => Field::delay('seconds', $error->seconds), 'throttle' => $error->throttle],
            $error instanceof RetryIn => ['retry_in' => Field::delay('seconds', $error->seconds)],
            default => [],
        };
        return substr(Json::encode($verdict + ['value' => StoredError::describe($error)]), 1, -1);
    }
}
