<?php

declare(strict_types=1);

namespace Ackline\Testing;

use Ackline\Internal\Field;
use Ackline\Internal\Json;
use Ackline\NewJob;
use LogicException;

/**
 * Answers one job's workflow requests as the worker would. Timers fire at once, but they still suspend the job, so
 * that a test sees the handler start again from the top.
 *
 * @internal
 *
 * @phpstan-import-type Description from NewJob
 * @phpstan-type StepRequest array{
 *     op: 'step'|'sleep'|'call'|'wait_for_signal', request: int, name: string, timeout?: string,
 *     jobs?: list<Description>,
 * }
 * @phpstan-type SaveRequest array{op: 'save_step', request: int, step: string, value: mixed}
 */
final class FakeJournal
{
    private const SUSPENDED = '"status":"suspended"';

    /** Why the job has to die, after a request that was not valid. */
    public ?string $refusal = null;
    /** @var list<Description> The children to add when the run ends. */
    public array $newChildren = [];
    /** @var list<FakeJob> The children that the job is suspended for. */
    public array $children = [];

    /** @var array<string, string> Results as JSON, by operation, name and use. */
    private array $results = [];
    /** @var array<string, int> How often this run has used each name. */
    private array $uses = [];
    private ?string $pendingCall = null;

    public function __construct(private readonly FakeSignals $signals)
    {
    }

    /** @return list<FakeJob> */
    public function unfinishedChildren(): array
    {
        return array_values(array_filter($this->children, fn (FakeJob $child) => $child->outcome === null));
    }

    public function startRun(): void
    {
        if ($this->pendingCall !== null) {
            $outcomes = array_map(
                fn (FakeJob $child) => $child->outcome->json ?? throw new LogicException('a child has not ended'),
                $this->children,
            );
            $this->results[$this->pendingCall] = '[' . implode(',', $outcomes) . ']';
        }
        $this->pendingCall = null;
        $this->uses = $this->newChildren = $this->children = [];
    }

    /**
     * @param StepRequest|SaveRequest $request
     * @return string The reply's status and what goes with it, as members of JSON.
     */
    public function answer(FakeJob $job, array $request): string
    {
        if ($request['op'] === 'save_step') {
            /** @var SaveRequest $request */
            $this->results[$request['step']] = Json::encode($request['value']);
            return self::ready('null');
        }
        $this->refusal = self::problemWith($request);
        if ($this->refusal !== null) {
            return self::SUSPENDED;
        }
        $name = "{$request['op']} {$request['name']}";
        $this->uses[$name] = ($this->uses[$name] ?? 0) + 1;
        $key = "$name {$this->uses[$name]}";
        return isset($this->results[$key]) ? self::ready($this->results[$key]) : match ($request['op']) {
            'step' => '"status":"run","step":' . Json::encode($key),
            'sleep' => $this->fireTimer($key),
            'call' => $this->call($key, $request['jobs'] ?? []),
            'wait_for_signal' => $this->waitForSignal($key, $job, $request['name'], isset($request['timeout'])),
        };
    }

    private function fireTimer(string $key): string
    {
        $this->results[$key] = 'null';
        return self::SUSPENDED;
    }

    /** @param list<Description> $jobs */
    private function call(string $key, array $jobs): string
    {
        if ($jobs === []) {
            return self::ready('[]');
        }
        $this->pendingCall = $key;
        $this->newChildren = $jobs;
        return self::SUSPENDED;
    }

    private function waitForSignal(string $key, FakeJob $job, string $name, bool $hasTimeout): string
    {
        $payload = $this->signals->take($job, $name);
        if ($payload !== null) {
            return self::ready($this->results[$key] = "{\"payload\":$payload}");
        }
        if ($hasTimeout) {
            return $this->fireTimer($key);
        }
        $job->awaitedSignal = $name;
        return self::SUSPENDED;
    }

    /** @param StepRequest $request */
    private static function problemWith(array $request): ?string
    {
        foreach ($request['jobs'] ?? [] as ['fields' => $fields]) {
            if (isset($fields['id']) || isset($fields['after_batch'])) {
                return "a job in the call \"{$request['name']}\" has id or after_batch, which a child cannot have";
            }
        }
        return Field::isName($request['name']) ? null : 'a name must be 1 to 256 bytes without control characters';
    }

    private static function ready(string $json): string
    {
        return "\"status\":\"ready\",\"value\":$json";
    }
}
