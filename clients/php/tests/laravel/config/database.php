<?php

declare(strict_types=1);

return [
    'default' => 'sqlite',
    'connections' => [
        'sqlite' => ['driver' => 'sqlite', 'database' => storage_path('database.sqlite')],
        'orders' => ['driver' => 'sqlite', 'database' => ':memory:'],
        'shop' => json_decode(env('SHOP_DATABASE', '{}'), true),
    ],
    'redis' => [
        'client' => env('REDIS_CLIENT', 'phpredis'),
        'options' => ['prefix' => env('REDIS_PREFIX', 'laravel_database_')],
        'default' => [
            'url' => env('APP_REDIS_URL'),
            'host' => '127.0.0.1',
            'port' => env('REDIS_PORT', 6379),
            'database' => env('REDIS_DB', 0),
        ],
    ],
];
