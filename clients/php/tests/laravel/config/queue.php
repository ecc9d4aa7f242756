<?php

declare(strict_types=1);

return [
    'default' => env('QUEUE_CONNECTION', 'ackline'),
    'connections' => [
        'pinned' => ['driver' => 'ackline', 'prefix' => 'pinned'],
        ...(env('SHOP_DATABASE') ? ['ackline' => ['driver' => 'ackline', 'outbox' => 'shop']] : []),
        'redis' => [
            'driver' => 'redis',
            'connection' => 'default',
            'queue' => 'default',
            'retry_after' => 90,
            'block_for' => env('REDIS_BLOCK_FOR'),
        ],
    ],
    'failed' => ['driver' => 'database-uuids', 'database' => 'sqlite', 'table' => 'failed_jobs'],
];
