<?php

declare(strict_types=1);

// Adds a job with the client that the variables describe. With an argument, it waits for that file and adds another.

use Ackline\Client;
use Ackline\NewJob;

require __DIR__ . '/../autoload.php';

$client = Client::fromEnvironment();
$client->enqueue('q', new NewJob('first'));
if (isset($argv[1])) {
    for ($deadline = time() + 30; !file_exists($argv[1]) && time() < $deadline;) {
        usleep(10_000);
    }
    $client->enqueue('q', new NewJob('second'));
}
$client->enqueueMany('q', [new NewJob('many'), new NewJob('many'), new NewJob('many')]);
echo extension_loaded('redis') ? 'phpredis' : 'Predis';
