<?php

declare(strict_types=1);

// Runs a job with the package that is installed in the given project, and with nothing from src/.

use Ackline\Client;
use Ackline\NewJob;
use Ackline\Tests\Rig;

require "$argv[1]/vendor/autoload.php";
require __DIR__ . '/../Rig.php';

$rig = new Rig();
$rig->startWorker(['php', "$argv[1]/worker.php"]);
$outcome = (new Client($rig->redis()))->enqueueAndWait('default', new NewJob('welcome', ['to' => 'Zoë']), 30);
echo "The installed package ran a job: $outcome->json\n";
exit($outcome->output === ['greeting' => 'Hello, Zoë!', 'attempt' => 1] ? 0 : 1);
