<?php

declare(strict_types=1);

namespace Ackline;

use InvalidArgumentException;
use Throwable;

/** A value would not arrive as it is, or does not fit the class that it is read as. */
final class InvalidValue extends InvalidArgumentException
{
    /**
     * @internal
     * @param string $path The field, such as "payload.items[2].due".
     */
    public function __construct(public readonly string $path, string $problem, ?Throwable $previous = null)
    {
        parent::__construct("$path $problem", 0, $previous);
    }
}
