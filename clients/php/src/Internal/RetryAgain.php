<?php

declare(strict_types=1);

namespace Ackline\Internal;

use Ackline\RetryIn;

/**
 * A retry that a framework has decided on. It holds whatever attempts the job has left, and keeps the checkpoint.
 *
 * @internal
 */
final class RetryAgain extends RetryIn
{
}
