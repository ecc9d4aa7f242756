<?php

declare(strict_types=1);

namespace Ackline\Internal;

use Ackline\Snooze;

/**
 * A snooze for a job that has not started, and that keeps its place at the front of its queue.
 *
 * @internal
 */
final class Hold extends Snooze
{
}
