<?php

declare(strict_types=1);

namespace Ackline\Internal\Redis;

use Closure;

/**
 * A way to reach Redis, which may replace its client after an error.
 *
 * @internal
 */
interface Connection
{
    /**
     * @template T
     * @param Closure(Store): T $commands
     * @return T
     */
    public function run(Closure $commands): mixed;
}
