<?php

declare(strict_types=1);

use Ackline\Bytes;
use Ackline\Job;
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
    ->run();
