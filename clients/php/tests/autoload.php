<?php

declare(strict_types=1);

// Run tests/install first. Predis is Debian's, which is on the include path.
require_once __DIR__ . '/../../../target/php/vendor/autoload.php';
require_once 'Predis/autoload.php';
