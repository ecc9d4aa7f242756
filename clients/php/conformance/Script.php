<?php

declare(strict_types=1);

namespace Ackline\Conformance;

use Ackline\ChildFailed;
use Ackline\Job;
use Ackline\NewJob;
use Ackline\PermanentFailure;
use Ackline\Workflow;
use RuntimeException;
use stdClass;

/** Interprets a workflow that is written as JSON. All of its objects are stdClass, so that {} stays {}. */
final class Script
{
    private readonly Workflow $workflow;

    private function __construct(private readonly Job $job, private readonly ?string $file)
    {
        $this->workflow = $job->workflow();
    }

    public static function handle(stdClass $payload, Job $job): array
    {
        return (new self($job, $payload->file ?? null))->run($payload->ops);
    }

    /** @param list<stdClass> $ops */
    private function run(array $ops): array
    {
        return array_map($this->perform(...), $ops);
    }

    private function perform(stdClass $op): mixed
    {
        return match (true) {
            isset($op->step) => $this->step($op),
            isset($op->sleep) => $this->workflow->sleep($op->sleep, $op->seconds),
            isset($op->signal) => $this->signal($op),
            isset($op->call) => $this->call($op),
            isset($op->call_all)
                => $this->workflow->callAll($op->call_all, array_map(self::child(...), $op->jobs), associative: false),
            isset($op->first) => $this->first($op),
            isset($op->all) => array_map($this->run(...), $op->all),
            isset($op->patched) => $this->run($this->workflow->patched($op->patched) ? $op->new ?? [] : $op->old ?? []),
            isset($op->on_cancel) => $this->workflow->onCancel(fn () => $this->run($op->on_cancel)),
            property_exists($op, 'continue_as_new') => $this->workflow->continueAsNew($op->continue_as_new),
            isset($op->load) => $this->run(json_decode(file_get_contents($op->load), flags: JSON_THROW_ON_ERROR)),
            isset($op->pause) => usleep((int) ($op->pause * 1000)),
            isset($op->note) => $this->note($op->note),
            isset($op->key) => $this->job->idempotencyKey,
            isset($op->throw) => throw new RuntimeException($op->throw),
            default => throw new PermanentFailure('PHP has no operation ' . json_encode($op)),
        };
    }

    private function step(stdClass $op): string|stdClass
    {
        $function = function () use ($op): string {
            $this->note($op->value);
            usleep((int) (($op->ms ?? 0) * 1000));
            $fails = isset($op->fails)
                && count(array_keys(file($this->file, FILE_IGNORE_NEW_LINES), $op->value, true)) <= $op->fails;
            return $fails ? throw new Declined($op->value) : $op->value;
        };
        try {
            $options = ['maxAttempts' => $op->max_attempts ?? null, 'backoff' => $op->backoff ?? null];
            return $this->workflow->step($op->step, $function, ...$options);
        } catch (Declined $declined) {
            $then = $this->run($op->catch ?? throw $declined);
            return (object) ['caught' => $declined->getMessage(), 'code' => $declined->getCode(), 'then' => $then];
        }
    }

    private function signal(stdClass $op): string|stdClass
    {
        $signal = $this->workflow->waitForSignal($op->signal, $op->seconds ?? null, associative: false);
        return $signal === null ? 'timeout' : (object) ['payload' => $signal->payload];
    }

    private function call(stdClass $op): mixed
    {
        try {
            return $this->workflow->call($op->call, self::child($op), associative: false);
        } catch (ChildFailed $failed) {
            return (object) ['caught' => $failed->outcome->state, 'then' => $this->run($op->catch ?? throw $failed)];
        }
    }

    private function first(stdClass $op): stdClass
    {
        $winner = $this->workflow->first(
            $op->first,
            signals: $op->signals ?? [],
            sleeps: (array) ($op->sleeps ?? []),
            jobs: array_map(self::child(...), (array) ($op->jobs ?? [])),
            associative: false,
        );
        $then = $this->run($op->then->{$winner->name} ?? []);
        return (object) ['name' => $winner->name, 'value' => $winner->value, 'then' => $then];
    }

    private function note(string $text): void
    {
        if ($this->file !== null) {
            file_put_contents($this->file, "$text\n", FILE_APPEND);
        }
    }

    private static function child(stdClass $job): NewJob
    {
        return new NewJob($job->type, $job->payload ?? null);
    }
}
