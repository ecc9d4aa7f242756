<?php

declare(strict_types=1);

require __DIR__ . '/../autoload.php';

Ackline\Tests\Workflows\Shop::worker()->run();
