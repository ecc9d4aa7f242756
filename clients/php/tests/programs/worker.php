<?php

declare(strict_types=1);

use Ackline\Bytes;
use Ackline\Job;
use Ackline\NewJob;
use Ackline\PermanentFailure;
use Ackline\Tests\Order;
use Ackline\Worker;

require __DIR__ . '/../autoload.php';

(new Worker())
    ->handle('pid', fn () => getmypid())
    ->handle('retire', function (mixed $payload, Job $job): int {
        $job->retireProcess();
        return getmypid();
    })
    ->handle('reverse', fn (Bytes $payload) => new Bytes(strrev($payload->data)))
    ->handle('exhaust', function (): void {
        ini_set('memory_limit', '16M');
        for ($hoard = [];; $hoard = [$hoard]) {
            continue;
        }
    })
    ->handle('poll', function (mixed $payload, Job $job): string {
        while ($job->cancelReason() === null) {
            usleep(1000);
        }
        return $job->cancelReason();
    })
    ->handle('replay', function (mixed $payload, Job $job): array {
        $value = $job->workflow()->step('value', fn () => ['z' => 1.0, 'a' => PHP_INT_MAX, 'pid' => getmypid()]);
        $job->retireProcess();
        $job->workflow()->sleep('nap', 0.2);
        return [$value, getmypid()];
    })
    ->handle('declared', fn (mixed $payload, Job $job) => [$job->maxAttempts, $job->secondsLeft() > 3000], ...[
        'timeout' => 3600, 'killAfter' => 0, 'maxAttempts' => 2, 'backoff' => 0.5, 'maxBackoff' => 60,
        'expiresIn' => 600, 'maxSnooze' => 60, 'maxCrashes' => 1, 'resultTtl' => 86400,
    ])
    ->handle('unlimited', fn (mixed $payload, Job $job) => $job->secondsLeft() > 1e9, timeout: INF)
    ->handle('crash once', fn () => posix_kill(getmypid(), SIGKILL), maxAttempts: 2, atMostOnce: true)
    ->handle('throw', fn () => throw new DomainException('no flour'), backoff: 3600)
    ->handle('report', function (mixed $payload, Job $job): void {
        $job->log('halfway');
        $job->progress(['page' => 2]);
        $job->sleep(60);
    })
    ->handle('meta', fn (mixed $payload, Job $job) => $job->meta)
    ->handle('order', fn (Order $order) => $order->number)
    ->handle('pass bytes on', function (Bytes $payload, Job $job): Bytes {
        $reversed = $job->workflow()->call('child', new NewJob('reverse', $payload));
        $job->followUp(new NewJob('reverse', $reversed, id: 'reversed twice'));
        return $reversed;
    })
    ->handle('deep error', function (): void {
        $fail = function (int $depth, string $message, ?Throwable $cause) use (&$fail): Throwable {
            return $depth > 0 ? $fail($depth - 1, $message, $cause) : new LogicException($message, 0, $cause);
        };
        throw array_reduce(range(20, 1), fn (?Throwable $cause, int $level) => $fail(300, "level $level.", $cause));
    })
    ->handle('fork', function (string $exit, Job $job): array {
        $child = pcntl_fork();
        if ($child === 0) {
            $job->log('a child has logged');
            return match ($exit) {
                'return' => ['the child'],
                'exit' => exit(0),
                'throw' => throw new PermanentFailure('the child has failed'),
                'checkpoint' => $job->saveCheckpoint(1),
                'follow up' => $job->followUp(new NewJob('pid')),
                'be terminated' => $job->sleep(60),
            };
        }
        if ($exit === 'be terminated') {
            posix_kill($child, SIGTERM);
        }
        pcntl_waitpid($child, $status);
        return [getmypid(), pcntl_wifsignaled($status) ? 'signal' : pcntl_wexitstatus($status)];
    })
    ->handle('terminate', fn () => posix_kill(getmypid(), SIGTERM))
    ->run();
