<?php

declare(strict_types=1);

namespace Ackline;

use RuntimeException;

/** A request of an Admin was refused, or got no answer. */
final class AdminError extends RuntimeException
{
    /** @param int $status That of the HTTP API, such as 404 or 409. It is 503 if the API cannot be reached. */
    public function __construct(string $message, public readonly int $status)
    {
        parent::__construct($message, $status);
    }
}
