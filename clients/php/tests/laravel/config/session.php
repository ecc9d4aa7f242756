<?php

declare(strict_types=1);

return [
    'driver' => 'array',
    'lifetime' => 120,
    'cookie' => 'session',
    'path' => '/',
    'domain' => null,
    'secure' => false,
];
