<?php

// An exec handler: ackline worker --queue emails -- php welcome.php

declare(strict_types=1);

// Stdout is the job's output, so PHP's own warnings belong on stderr.
ini_set('display_errors', 'stderr');

$address = json_decode((string) stream_get_contents(STDIN), true)['to'] ?? null;
if (!is_string($address)) {
    fwrite(STDERR, "the payload has no address\n");
    // 65 fails for good. An uncaught exception exits with 255, and the job is retried.
    exit(65);
}
echo json_encode(['greeting' => "Hello, $address!", 'attempt' => (int) getenv('ACKLINE_JOB_ATTEMPT')]);
