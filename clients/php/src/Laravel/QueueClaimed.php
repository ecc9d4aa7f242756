<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use RuntimeException;

/** Another Laravel application uses this queue, in the same Redis and under the same Ackline prefix. */
final class QueueClaimed extends RuntimeException
{
    /**
     * @internal
     * @param list<string> $owners The identities of the applications that may use the queue.
     */
    public function __construct(
        public readonly string $queue,
        string $prefix,
        public readonly array $owners,
        string $identity,
    ) {
        parent::__construct(sprintf(
            'The queue "%1$s" under the Ackline prefix "%2$s" belongs to the Laravel application "%3$s", and this one '
            . 'is "%4$s". Give this application its own ACKLINE_PREFIX, both in its .env and in the environment of its '
            . 'workers. If it is the same application with a new APP_NAME or REDIS_PREFIX, or the two should share '
            . 'their jobs, run: php artisan ackline:claim %1$s --share',
            $queue,
            $prefix,
            implode('" and "', $owners),
            $identity,
        ));
    }
}
