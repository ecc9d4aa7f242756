<?php

declare(strict_types=1);

return [
    'name' => 'Laravel',
    'env' => 'production',
    'timezone' => 'UTC',
    'key' => str_repeat('k', 32),
    'cipher' => 'AES-256-CBC',
    // Ackline's provider is left out, since it has to be discovered.
    'providers' => [
        Illuminate\Bus\BusServiceProvider::class,
        Illuminate\Cache\CacheServiceProvider::class,
        Illuminate\Database\DatabaseServiceProvider::class,
        Illuminate\Encryption\EncryptionServiceProvider::class,
        Illuminate\Filesystem\FilesystemServiceProvider::class,
        Illuminate\Foundation\Providers\ConsoleSupportServiceProvider::class,
        Illuminate\Pipeline\PipelineServiceProvider::class,
        Illuminate\Queue\QueueServiceProvider::class,
        Illuminate\Redis\RedisServiceProvider::class,
        App\EventRecorder::class,
    ],
];
