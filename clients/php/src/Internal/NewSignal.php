<?php

declare(strict_types=1);

namespace Ackline\Internal;

use InvalidArgumentException;
use JsonException;

/** @internal */
final class NewSignal
{
    /** @return array<string, string> The fields of the XADD. */
    public static function fields(string $jobId, string $name, mixed $payload, ?string $id, ?float $delay): array
    {
        try {
            $json = Json::encode($payload);
        } catch (JsonException $error) {
            throw new InvalidArgumentException("the payload has no JSON form: {$error->getMessage()}", 0, $error);
        }
        return array_filter([
            'ackline.signal' => Field::name('name', $name),
            'ackline.job' => Field::name('jobId', $jobId),
            'payload' => $json,
            'id' => Field::id($id),
            'delay' => $delay === null ? null : Field::delay('delay', $delay),
        ], is_string(...));
    }
}
