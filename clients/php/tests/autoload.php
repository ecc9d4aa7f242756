<?php

declare(strict_types=1);

// Run tests/install first. Predis is Debian's, which is on the include path.
require_once __DIR__ . '/../../../target/php/vendor/autoload.php';
require_once 'Predis/autoload.php';

// The rig and the test kit both run this binary.
putenv('ACKLINE_BINARY=' . (getenv('ACKLINE_BINARY') ?: dirname(__DIR__, 3) . '/target/debug/ackline'));
