<?php

declare(strict_types=1);

// The artisan of the PHP library's test app, with the benchmark's job added.

use Bench\NoOp;
use Illuminate\Contracts\Console\Kernel;
use Symfony\Component\Console\Input\ArgvInput;
use Symfony\Component\Console\Output\ConsoleOutput;

$app = require __DIR__ . '/../../../clients/php/tests/laravel/bootstrap/app.php';
require __DIR__ . '/NoOp.php';

$kernel = $app->make(Kernel::class);
$kernel->bootstrap();
$kernel->command('bench:fill {count} {text}', function (string $count, string $text): void {
    for ($left = (int) $count; $left > 0; $left--) {
        NoOp::dispatch($text);
    }
});
register_shutdown_function(fn () => file_put_contents(storage_path('runs'), NoOp::$runs . "\n", FILE_APPEND));

exit($kernel->handle(new ArgvInput(), new ConsoleOutput()));
