<?php

declare(strict_types=1);

namespace Ackline\Conformance;

use RuntimeException;

/** Its constructor differs from its parent's, as that of many an application's exception does. */
final class Declined extends RuntimeException
{
    public function __construct(string $text)
    {
        parent::__construct("declined $text", 402);
    }
}
