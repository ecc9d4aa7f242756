<?php

declare(strict_types=1);

namespace Ackline;

use JsonException;
use JsonSerializable;

/** A payload or an output that travels as it is, instead of being encoded as JSON. */
final class Bytes implements JsonSerializable
{
    public function __construct(public readonly string $data)
    {
    }

    public function jsonSerialize(): never
    {
        throw new JsonException('Bytes can be a whole payload or output, but not a part of one');
    }
}
