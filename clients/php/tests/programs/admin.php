<?php

declare(strict_types=1);

// Prints the number of waiting jobs five times, with a disturbance before each but the first.

use Ackline\Admin;

require __DIR__ . '/../autoload.php';

ini_set('display_errors', 'stderr');
$admin = Admin::fromEnvironment();
$count = fn () => print $admin->counts('default')->waiting;
$count();

if (pcntl_fork() === 0) {
    $count();
    exit(0);
}
pcntl_wait($status);
$count();

$admin->close();
$count();

// The binary does not remove its socket when it is killed.
$child = (int) file_get_contents('/proc/self/task/' . getmypid() . '/children');
$child > 0 ? posix_kill($child, SIGKILL) : throw new RuntimeException('there is no child');
pcntl_waitpid($child, $status);
foreach (glob(getenv('TMPDIR') . '/ackline-*/*') as $socket) {
    unlink($socket);
    rmdir(dirname($socket));
}
$count();
