<?php

// A pool handler: ackline worker --queue emails --pool -- php worker.php

declare(strict_types=1);

use Ackline\Job;
use Ackline\PermanentFailure;
use Ackline\Worker;

require __DIR__ . '/vendor/autoload.php';

(new Worker())
    ->handle('welcome', function (array $payload, Job $job): array {
        $address = $payload['to'] ?? throw new PermanentFailure('the payload has no address');
        return ['greeting' => "Hello, $address!", 'attempt' => $job->attempt];
    })
    ->run();
