<?php

declare(strict_types=1);

namespace Ackline;

use RuntimeException;

/** Throw it to make the job dead, with no retry. Without a message, the previous exception is recorded. */
class PermanentFailure extends RuntimeException
{
}
