<?php

declare(strict_types=1);

return [
    'default' => 'single',
    'channels' => [
        'single' => ['driver' => 'single', 'path' => storage_path('laravel.log')],
        'audit' => ['driver' => 'single', 'path' => storage_path('laravel.log')],
    ],
];
