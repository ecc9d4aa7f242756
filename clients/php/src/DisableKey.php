<?php

declare(strict_types=1);

namespace Ackline;

use RuntimeException;

/**
 * Throw it to disable the job's key, which holds its jobs until it is resumed. A job without a key is dead.
 * Without a message, the previous exception is recorded.
 */
class DisableKey extends RuntimeException
{
}
