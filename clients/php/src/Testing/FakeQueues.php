<?php

declare(strict_types=1);

namespace Ackline\Testing;

use Ackline\Internal\Json;
use Ackline\OutboxTicket;
use Ackline\Outcome;
use Ackline\Ticket;
use Ackline\UnknownOutcome;
use Ackline\WaitTimeout;

/**
 * The jobs of a FakeClient, with the rules for their ids and batches.
 *
 * @internal
 */
final class FakeQueues
{
    /** @var list<FakeJob> */
    public array $jobs = [];
    /** @var array<string, FakeJob> For each entry id, the job whose outcome it gets. */
    private array $answers = [];
    /** @var array<string, string> The newest entry id for each queue and id. */
    private array $newest = [];
    /** @var array<string, string> The entry id for each queue and reply stream. */
    private array $replies = [];

    /** @param array<string, string> $fields */
    public function add(string $queue, array $fields): Ticket
    {
        $ticket = Ticket::of($fields, sprintf('%013d-0', count($this->answers) + 1));
        $this->newest["$queue $ticket->id"] = $ticket->entryId;
        if (isset($fields['reply_to'])) {
            $this->replies["$queue {$fields['reply_to']}"] = $ticket->entryId;
        }
        $holder = isset($fields['id']) ? $this->find($queue, $ticket->id) : null;
        $holder = $holder !== null && $holder->hasTakenItsId() ? $holder : null;
        $isConflict = $holder !== null && !$ticket->isLike(Ticket::of($holder->fields, $holder->entryId));
        $job = new FakeJob($queue, $isConflict ? $ticket->entryId : $ticket->id, $fields, $ticket->entryId);
        if ($isConflict) {
            $error = "the id $ticket->id is taken by a job of another type or key";
            $this->endAs($job, 'dead', ['error' => $error, 'attempts' => 0]);
        } elseif ($holder !== null && !$ticket->replaces) {
            array_push($holder->batches, ...$job->batches);
            $this->answers[$ticket->entryId] = $holder;
            return $ticket;
        } elseif ($holder !== null && (!$holder->started || $holder->heldReason !== null)) {
            array_push($job->batches, ...$holder->batches);
            $this->jobs = array_values(array_filter($this->jobs, fn (FakeJob $each) => $each !== $holder));
            $this->answers = array_map(fn (FakeJob $each) => $each === $holder ? $job : $each, $this->answers);
        }
        $this->jobs[] = $this->answers[$ticket->entryId] = $job;
        return $ticket;
    }

    public function addChild(FakeJob $child): void
    {
        $this->jobs[] = $this->answers[$child->entryId] = $child;
    }

    /** @param array<string, mixed> $details Members of the outcome. */
    public function endAs(FakeJob $job, string $state, array $details): void
    {
        $named = ['id' => $job->id, 'entry_id' => $job->entryId, 'type' => $job->type];
        $named += $job->tags === [] ? [] : ['tags' => $job->tags];
        $outcome = ['state' => $state, 'attempts' => $job->attempt, 'key' => $job->fields['key'] ?? null];
        $this->end($job, new Outcome(Json::encode($details + $named + $outcome)));
    }

    public function end(FakeJob $job, Outcome $outcome): void
    {
        foreach ($outcome->succeeded() ? $job->followUps : [] as $followUp) {
            $this->add($followUp['queue'], FakeJob::fieldsOf($followUp));
        }
        $job->awaitedSignal = $job->heldReason = null;
        $job->outcome = $outcome;
    }

    /** The job whose outcome a wait for this id or ticket gets. */
    public function answerTo(string $queue, string|Ticket $id): FakeJob
    {
        $entryId = $id instanceof Ticket ? $id->entryId : $this->newest["$queue $id"] ?? $id;
        $job = $this->answers[$entryId] ?? null;
        if ($job === null || $job->queue !== $queue) {
            throw new WaitTimeout($queue, $id instanceof Ticket ? $id->id : $id);
        }
        if ($job->outcome !== null && $job !== $this->find($queue, $job->id)) {
            throw new UnknownOutcome($job->id, UnknownOutcome::OVERWRITTEN);
        }
        return $job;
    }

    /** A later job with the id does not overwrite a reply. */
    public function answerToRow(string $queue, OutboxTicket $ticket): FakeJob
    {
        $name = $ticket->replyStream();
        return $name === null
            ? $this->answerTo($queue, $ticket->id)
            : $this->answers[$this->replies["$queue $name"] ?? ''] ?? throw new WaitTimeout($queue, $ticket->id);
    }

    /** The earliest job with this id that has not ended. */
    public function unfinished(string $queue, string $id): ?FakeJob
    {
        foreach ($this->jobs as $job) {
            if ($job->queue === $queue && $job->id === $id && $job->outcome === null) {
                return $job;
            }
        }
        return null;
    }

    /** The earlier job with this one's id that has to end first. */
    public function predecessor(FakeJob $job): ?FakeJob
    {
        $first = isset($job->fields['id']) && $job->outcome === null ? $this->unfinished($job->queue, $job->id) : null;
        return $first === $job ? null : $first;
    }

    public function awaitsBatch(FakeJob $callback): bool
    {
        $batch = $callback->fields['after_batch'] ?? null;
        $isMember = fn (FakeJob $job) => $job->queue === $callback->queue && in_array($batch, $job->batches, true);
        $isOpen = fn (FakeJob $job) => $job->outcome === null && $isMember($job);
        return $batch !== null && array_filter($this->jobs, $isOpen) !== [];
    }

    /** @return array<string, int|string>|null For a batch's callback, how the members have ended. */
    public function finishedBatch(FakeJob $callback): ?array
    {
        $batch = $callback->fields['after_batch'] ?? null;
        if ($batch === null) {
            return null;
        }
        $isMember = fn (FakeJob $job) => $job->queue === $callback->queue && ($job->fields['batch'] ?? null) === $batch;
        $states = array_map(fn (FakeJob $job) => $job->outcome?->state, array_filter($this->jobs, $isMember));
        return [
            'name' => $batch,
            ...['succeeded' => 0, 'dead' => 0, 'cancelled' => 0, 'expired' => 0],
            ...array_count_values(array_filter($states)),
        ];
    }

    private function find(string $queue, string $id): ?FakeJob
    {
        $found = array_filter($this->jobs, fn (FakeJob $job) => $job->queue === $queue && $job->id === $id);
        return array_pop($found);
    }
}
