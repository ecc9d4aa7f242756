<?php

declare(strict_types=1);

// A small app on Debian's Laravel, for the tests and the benchmark. Run ../../install first.
// It reads QUEUE_CONNECTION (ackline or redis), the usual REDIS_ variables, and APP_STORAGE, which may hold .env.

use Illuminate\Contracts\Console\Kernel;
use Illuminate\Contracts\Debug\ExceptionHandler;
use Illuminate\Foundation\Application;
use Illuminate\Foundation\Exceptions\Handler;
use Illuminate\Foundation\PackageManifest;

require_once __DIR__ . '/../../autoload.php';
require_once 'Illuminate/autoload.php';

$target = dirname(__DIR__, 5) . '/target/php';
$storage = getenv('APP_STORAGE') ?: "$target/storage";
$_SERVER['APP_PACKAGES_CACHE'] = "$storage/packages.php";
$_SERVER['APP_CONFIG_CACHE'] = "$storage/config.php";
$_SERVER['APP_SERVICES_CACHE'] = "$storage/services.php";

$app = new Application(dirname(__DIR__));
$app->useStoragePath($storage);
$app->useEnvironmentPath($storage);
$app->make(PackageManifest::class)->vendorPath = "$target/vendor";
$app->singleton(Kernel::class, App\ConsoleKernel::class);
$app->singleton(ExceptionHandler::class, Handler::class);

return $app;
