<?php

declare(strict_types=1);

namespace Ackline\Testing;

use Ackline\Internal\Field;
use Ackline\Internal\Json;
use Ackline\Outcome;
use Ackline\Worker;
use LogicException;
use stdClass;

/**
 * A workflow and its descendants in `ackline kit`, which decides what runs. This calls the handlers, and keeps the
 * jobs' records up to date.
 *
 * @internal
 *
 * @phpstan-import-type Ending from FakeRun
 * @phpstan-type RunOrder array{
 *     op: 'run', run: int, id: string, parent: ?string, generation: int, queue: string, attempt: int, type?: ?string,
 *     key?: ?string, payload?: mixed, payload_base64?: string,
 * }
 * @phpstan-type Report array{
 *     op: 'ran'|'rest', id: string, parent: ?string, state: string, attempts: int, error?: ?string,
 *     outcome?: ?array{type?: ?string, key?: ?string}, waiting_for?: list<string>,
 * }
 */
final class KitWorkflow
{
    /** Whether the workflow has come to rest, and only a signal or a cancel can move it. */
    public bool $isWaiting = false;
    /** @var array<string, FakeJob> By id. */
    private array $descendants = [];

    public function __construct(
        public readonly KitProcess $process,
        private readonly FakeJob $root,
        private readonly Worker $worker,
        private readonly FakeQueues $queues,
    ) {
    }

    /** Hands over a job whose first run is under way. */
    public function begin(): void
    {
        $fields = $this->root->fields;
        $bytes = Field::isText($fields['payload']) ? [] : ['payload_base64' => base64_encode($fields['payload'])];
        $this->process->send([
            'op' => 'begin',
            'queue' => $this->root->queue,
            'id' => $this->root->id,
            'attempt' => $this->root->attempt,
            'job' => ['fields' => (object) array_diff_key($fields, $bytes === [] ? [] : ['payload' => true])] + $bytes,
        ]);
    }

    /** @param array<string, string> $fields */
    public function signal(array $fields): void
    {
        $this->process->send(['op' => 'signal', 'fields' => $fields]);
        $this->isWaiting = false;
    }

    /** @return Report */
    public function resume(): array
    {
        if ($this->root->cancelReason !== 'cancelled') {
            return $this->runUntilRest(['op' => 'resume']);
        }
        // The runs that follow are for the clean-up, and must not be stopped.
        $this->root->cancelReason = null;
        return $this->runUntilRest(['op' => 'cancel']);
    }

    /**
     * @param array<string, mixed> $message What sets the process going.
     * @return Report
     */
    public function runUntilRest(array $message): array
    {
        $this->process->send($message);
        while (true) {
            $line = $this->process->receive();
            /** @var array{op: string, ...<string, mixed>} $next */
            $next = Json::decode($line);
            if ($next['op'] === 'run') {
                /** @var RunOrder $next */
                $this->process->send($this->run($next, $line));
                continue;
            }
            /** @var Report $next */
            $this->record($next, $line);
            if ($next['op'] === 'rest') {
                $this->isWaiting = $next['state'] === 'suspended';
                $this->root->awaitedSignal = $next['waiting_for'][0] ?? null;
                return $next;
            }
        }
    }

    /** The missing signal or the disabled key that keeps the workflow waiting. */
    public function obstacle(): string
    {
        foreach ([$this->root, ...array_values($this->descendants)] as $job) {
            if ($job->heldReason !== null || $job->awaitedSignal !== null) {
                return $job->heldReason === null
                    ? "the job $job->id waits for the signal \"$job->awaitedSignal\", which has not been sent"
                    : $job->whyHeld();
            }
        }
        return "the job {$this->root->id} is suspended";
    }

    /**
     * @param RunOrder $order
     * @return Ending
     */
    private function run(array $order, string $line): array
    {
        $job = $this->job($order['id'], $order['parent'], $order);
        if ($job !== $this->root && $job->cancelReason === 'cancelled') {
            throw new LogicException("the job $job->id is a child, which a test can cancel only with its workflow");
        }
        if ($job->generation !== $order['generation']) {
            $job->generation = $order['generation'];
            $job->checkpoint = null;
            $job->requests->startGeneration();
        }
        $job->attempt = $order['attempt'];
        $own = ['checkpoint' => $job->checkpoint];
        if ($job === $this->root && !$job->isReplay) {
            $own['idempotency_key'] = $job->idempotencyKey();
            $own['finished_batch'] = $this->queues->finishedBatch($job);
        }
        // Of two members with one name, the later counts. That leaves the payload as it is.
        $line = substr(rtrim($line), 0, -1) . ',' . substr(Json::encode($own), 1);
        return (new FakeRun($job, $order['run'], fn () => $this->process))->execute($this->worker, $line);
    }

    /** @param Report $report */
    private function record(array $report, string $line): void
    {
        $job = $this->job($report['id'], $report['parent'], $report['outcome'] ?? []);
        $job->heldReason = $report['state'] === 'held' ? $report['error'] ?? '' : null;
        $job->awaitedSignal = $report['state'] === 'suspended' ? $job->requests->signal : null;
        if (isset($report['outcome']) && $job->outcome === null) {
            /** @var stdClass $outcome */
            $outcome = Json::member($line, 'outcome');
            $outcome->entry_id = $job->entryId;
            if ($job->tags !== []) {
                $outcome->tags = $job->tags;
            }
            unset($outcome->first_entry_id);
            $this->queues->end($job, new Outcome(Json::encode($outcome)));
        }
    }

    /** @param array<string, mixed> $known What the process has said of the job. */
    private function job(string $id, ?string $parent, array $known): FakeJob
    {
        if ($parent === null) {
            return $this->root;
        }
        if (!isset($this->descendants[$id])) {
            $caller = $this->descendants[$parent] ?? $this->root;
            $this->descendants[$id] = $caller->requests->child($id, $known, $caller);
            $this->queues->addChild($this->descendants[$id]);
        }
        return $this->descendants[$id];
    }
}
