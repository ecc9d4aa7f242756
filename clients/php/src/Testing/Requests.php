<?php

declare(strict_types=1);

namespace Ackline\Testing;

use LogicException;

/**
 * What a workflow has asked for. `ackline kit` tells of a child's runs, but not of the fields that it was added
 * with, nor of the signal that it waits for.
 *
 * @internal
 *
 * @phpstan-import-type JobToAdd from FakeJob
 * @phpstan-import-type Request from FakeRun
 */
final class Requests
{
    /** The signal that its last request waits for. */
    public ?string $signal = null;
    /** @var array<int, JobToAdd> Those that have no record yet. */
    private array $children = [];

    /** @var array<string, int> How often this run has used each name. */
    private array $uses = [];
    /** @var array<string, int> The most uses of each name in any run. A replay asks for the same children again. */
    private array $noted = [];

    public function startRun(): void
    {
        $this->uses = [];
    }

    public function startGeneration(): void
    {
        $this->noted = [];
    }

    /** @param Request $request */
    public function note(array $request): void
    {
        $this->signal = $request['op'] === 'wait_for_signal' ? $request['name'] ?? null : null;
        $children = $request['jobs'] ?? [];
        foreach ($request['of'] ?? [] as $each) {
            if (isset($each['job'])) {
                $children[] = $each['job'];
            } elseif (!isset($each['delay'])) {
                $this->signal ??= $each['name'];
            }
        }
        if ($children === []) {
            return;
        }
        $name = $request['name'] ?? '';
        $use = $this->uses[$name] = ($this->uses[$name] ?? 0) + 1;
        if ($use > ($this->noted[$name] ?? 0)) {
            $this->noted[$name] = $use;
            array_push($this->children, ...$children);
        }
    }

    /**
     * The record for a child of which the process tells for the first time.
     *
     * @param array<string, mixed> $known The members of its run, or of its outcome if it has had none.
     */
    public function child(string $id, array $known, FakeJob $parent): FakeJob
    {
        $found = null;
        foreach ($this->children as $index => $description) {
            $child = new FakeJob($description['queue'], $id, FakeJob::fieldsOf($description), $id, $parent->root());
            $isAlike = $child->queue === ($known['queue'] ?? $child->queue)
                && $child->type === ($known['type'] ?? null)
                && ($child->fields['key'] ?? null) === ($known['key'] ?? null);
            if ($isAlike && $child->payload === ($known['payload'] ?? $child->payload)) {
                $found = [$index, $child];
                break;
            }
            // A payload with a timestamp is another in each run.
            $found ??= $isAlike ? [$index, $child] : null;
        }
        if ($found === null) {
            throw new LogicException("`ackline kit` tells of a job $id, which the job $parent->id has not called");
        }
        unset($this->children[$found[0]]);
        return $found[1];
    }
}
