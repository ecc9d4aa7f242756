<?php

declare(strict_types=1);

use Ackline\Bytes;
use Ackline\Cancelled;
use Ackline\ChildFailed;
use Ackline\Conformance\Script;
use Ackline\DisableKey;
use Ackline\Job;
use Ackline\NewJob;
use Ackline\PermanentFailure;
use Ackline\RetryIn;
use Ackline\Snooze;
use Ackline\Worker;

$describe = fn (mixed $payload, Job $job) => (object) [
    'id' => $job->id,
    'type' => $job->type,
    'queue' => $job->queue,
    'attempt' => $job->attempt,
    'max_attempts' => $job->maxAttempts,
    'key' => $job->key,
    'idempotency_key' => $job->idempotencyKey,
    'meta' => (object) $job->meta,
    'batch' => $job->batch,
    'finished_batch' => $job->finishedBatch === null ? null : (object) $job->finishedBatch,
    'traceparent' => $job->traceparent,
    'seconds_left' => $job->secondsLeft(),
    'pid' => getmypid(),
];

return (new Worker())
    // Decoded into arrays, {} would come back as [].
    ->handle('echo', fn (mixed $payload, Job $job) => $job->payload(associative: false))
    ->handle('describe', $describe)
    ->handle('declared', $describe, timeout: 3600, maxAttempts: 2)
    ->handle('large', fn (array $payload) => [str_repeat('x', $payload['bytes'])])
    ->handle('wrapped', fn () => throw new RuntimeException(
        'outer',
        previous: new LogicException('middle', previous: new DomainException('inner')),
    ))
    ->handle('checkpoint_then_hang', function (mixed $payload, Job $job): mixed {
        if ($job->checkpoint() === null) {
            $job->saveCheckpoint(['step' => 1]);
            $job->sleep(INF);
        }
        return $job->checkpoint();
    })
    ->handle('bytes', fn (Bytes $payload) => strlen($payload->data))
    ->handle('fail', fn (array $payload) => throw new RuntimeException($payload['message']))
    ->handle('give_up', fn (array $payload) => throw new PermanentFailure($payload['message']))
    ->handle('disable', fn (array $payload) => throw new DisableKey($payload['message']))
    ->handle('retry_in', fn (array $payload, Job $job) => $job->attempt > 1
        ? $job->attempt
        : throw new RetryIn($payload['seconds'], 'not yet'))
    ->handle('snooze', function (array $payload, Job $job): mixed {
        if ($job->checkpoint() === null) {
            $job->saveCheckpoint(['step' => 1]);
            throw new Snooze($payload['seconds']);
        }
        return $job->checkpoint();
    })
    ->handle('wait', function (array $payload, Job $job): void {
        $job->progress(['waiting' => true]);
        try {
            $job->sleep(INF);
        } catch (Cancelled $cancelled) {
            file_put_contents($payload['file'], $cancelled->reason);
            throw $cancelled;
        }
    })
    ->handle('log', function (array $payload, Job $job): void {
        $job->log("logged {$payload['message']}", 'warn');
        echo "printed {$payload['message']}\n";
    })
    ->handle('follow_up', function (stdClass $payload, Job $job): void {
        $next = new NewJob(
            'echo',
            $payload->payload ?? null,
            $payload->id ?? null,
            priority: $payload->priority ?? 0,
            tags: $payload->tags ?? [],
        );
        $job->followUp($next, $payload->queue ?? null);
        if ($payload->fail ?? false) {
            throw new RuntimeException('failed after adding a follow-up');
        }
    })
    ->handle('block', function (array $payload): bool {
        file_put_contents($payload['file'], getmypid() . "\n", FILE_APPEND);
        $end = microtime(true) + $payload['seconds'];
        while (microtime(true) < $end) {
            continue;
        }
        return true;
    })
    ->handle('crash', fn () => posix_kill(getmypid(), SIGKILL))
    ->handle('unencodable', fn () => STDIN)
    ->handle('steps', function (array $payload, Job $job): array {
        $results = [];
        foreach ($payload['names'] as $name) {
            $results[] = $job->workflow()->step($name, function () use ($name, $payload, $job): array {
                file_put_contents($payload['file'], "$name\n", FILE_APPEND);
                return ['name' => $name, 'attempt' => $job->attempt];
            });
        }
        return ($payload['fail'] ?? false) && $job->attempt === 1 ? throw new RetryIn(0, 'not yet') : $results;
    })
    ->handle('nap', function (array $payload, Job $job): int {
        $workflow = $job->workflow();
        $workflow->step('before', fn () => file_put_contents($payload['file'], "before\n", FILE_APPEND));
        try {
            $workflow->sleep('nap', $payload['seconds']);
        } catch (Throwable) {
            $workflow->step('caught', fn () => file_put_contents($payload['file'], "caught\n", FILE_APPEND));
        }
        return $job->attempt;
    })
    ->handle('call', function (stdClass $payload, Job $job): array|stdClass {
        $child = new NewJob(
            $payload->type,
            $payload->payload ?? null,
            priority: $payload->priority ?? 0,
            tags: $payload->tags ?? [],
        );
        try {
            $output = $job->workflow()->call('child', $child, $payload->queue ?? null, associative: false);
            return (object) ['output' => $output];
        } catch (ChildFailed $failed) {
            return ($payload->catch ?? false)
                ? ['failed' => $failed->outcome->state, 'error' => $failed->outcome->error]
                : throw $failed;
        }
    })
    ->handle('call_all', function (stdClass $payload, Job $job): array {
        $children = array_map(fn (stdClass $each) => new NewJob($each->type, $each->payload ?? null), $payload->jobs);
        try {
            return $job->workflow()->callAll('children', $children, associative: false);
        } catch (ChildFailed $failed) {
            return ['states' => array_column($failed->outcomes, 'state')];
        }
    })
    ->handle('signals', function (array $payload, Job $job): array {
        $results = [];
        while (count($results) < $payload['times']) {
            $signal = $job->workflow()->waitForSignal('go', $payload['seconds'] ?? null, associative: false);
            $results[] = $signal === null ? 'timeout' : (object) ['payload' => $signal->payload];
        }
        return $results;
    })
    ->handle('nested', fn (mixed $payload, Job $job) => $job->workflow()->step(
        'outer',
        fn () => $job->workflow()->sleep('inner', 1),
    ))
    ->handle('script', Script::handle(...))
    ->handle('plain_script', Script::handle(...));
