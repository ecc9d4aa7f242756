<?php

declare(strict_types=1);

namespace Ackline;

use Error;

/** Unwinds a handler whose workflow has to wait. It is an Error so that `catch (Exception)` lets it pass. */
final class Suspended extends Error
{
    /** @internal */
    public function __construct()
    {
        parent::__construct('the workflow is suspended, and its handler has to return');
    }
}
