<?php

declare(strict_types=1);

use Ackline\InvalidValue;
use Ackline\Job;
use Ackline\Snooze;
use Ackline\Tests\Order;
use Ackline\Tests\Values\Deposit;
use Ackline\Tests\Values\Invoice;
use Ackline\Tests\Values\Sample;
use Ackline\Tests\Values\Transfer;
use Ackline\Tests\Values\Withdrawal;
use Ackline\Worker;

require __DIR__ . '/../autoload.php';

(new Worker())
    ->handle('echo', fn (mixed $payload) => $payload)
    ->handle('take order', fn (Order $payload) => Sample::fingerprint($payload))
    ->handle('take arrays', fn (mixed $payload) => Sample::fingerprint($payload))
    ->handle('take objects', fn (mixed $payload, Job $job) => Sample::fingerprint($job->payload(associative: false)))
    ->handle('take class', fn (Invoice $payload) => Sample::fingerprint($payload))
    ->handle('take unlike', fn (Transfer|Withdrawal $payload) => $payload::class)
    ->handle('take alike', fn (Deposit|Withdrawal $payload) => $payload::class)
    ->handle('return arrays', fn (int $seed) => (new Sample($seed))->value)
    ->handle('return objects', fn (int $seed) => (new Sample($seed))->value)
    ->handle('return class', fn (int $seed): Invoice => (new Sample($seed))->value)
    ->handle('step', function (int $seed, Job $job): array {
        $sample = new Sample($seed);
        $as = $sample->value instanceof Invoice || $sample->value instanceof stdClass ? $sample->value::class : null;
        $workflow = $job->workflow();
        $result = $workflow->step('value', fn () => $sample->value, $as);
        $first = $workflow->step('first run', fn () => Sample::fingerprint($result));
        $workflow->sleep('replay', 0.02);
        return [$first, Sample::fingerprint($result)];
    })
    ->handle('signal', fn (bool $associative, Job $job) => Sample::fingerprint(
        $job->workflow()->waitForSignal('go', associative: $associative)->payload,
    ))
    ->handle('checkpoint', function (int $seed, Job $job): array|string {
        if ($job->checkpoint() !== null) {
            return Sample::fingerprint($job->checkpoint()[0]);
        }
        try {
            $job->saveCheckpoint([(new Sample($seed))->value]);
        } catch (InvalidValue $refusal) {
            return ['refused' => $refusal->getMessage()];
        }
        throw new Snooze(0);
    })
    ->run();
