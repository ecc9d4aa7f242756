<?php

declare(strict_types=1);

namespace Ackline\Testing;

use LogicException;

/** A test waits for a job that cannot end yet, since it is held or needs a signal. */
final class JobBlocked extends LogicException
{
}
