<?php

declare(strict_types=1);

namespace Ackline\Internal\Api;

use Ackline\AdminError;

/**
 * Where the HTTP API is served.
 *
 * @internal
 */
interface Server
{
    /**
     * @return resource A connection for one request.
     * @throws AdminError
     */
    public function connect();

    /** The path that comes before /api/v1. */
    public function root(): string;

    /** @return array<string, string> The headers Host and Authorization. */
    public function headers(): array;

    /** Gives up what it holds. A later connect() still works. */
    public function close(): void;
}
