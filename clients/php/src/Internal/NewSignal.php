<?php

declare(strict_types=1);

namespace Ackline\Internal;

use Ackline\Internal\Values\Value;

/** @internal */
final class NewSignal
{
    /** @return array<string, string> The fields of the XADD. */
    public static function fields(string $jobId, string $name, mixed $payload, ?string $id, ?float $delay): array
    {
        return array_filter([
            'ackline.signal' => Field::name('name', $name),
            'ackline.job' => Field::name('jobId', $jobId),
            'payload' => Value::plain('payload', $payload),
            'id' => Field::id($id),
            'delay' => $delay === null ? null : Field::delay('delay', $delay),
        ], is_string(...));
    }
}
