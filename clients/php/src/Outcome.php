<?php

declare(strict_types=1);

namespace Ackline;

use Ackline\Internal\Json;

/** How a job ended. */
final class Outcome
{
    public readonly string $id;
    /** It is "succeeded", "dead", "cancelled" or "expired". */
    public readonly string $state;
    /** What the handler returned, with JSON objects as arrays. */
    public readonly mixed $output;
    public readonly bool $outputTruncated;
    public readonly ?string $error;
    public readonly int $attempts;

    /**
     * @internal
     * @param string $json The whole outcome, as the worker recorded it.
     */
    public function __construct(public readonly string $json)
    {
        /**
         * @var array{
         *     id: string, state: string, attempts: int, error?: ?string,
         *     output?: mixed, output_base64?: string, output_truncated?: bool,
         * } $outcome
         */
        $outcome = Json::decode($json);
        $this->id = $outcome['id'];
        $this->state = $outcome['state'];
        $this->output = isset($outcome['output_base64'])
            ? new Bytes((string) base64_decode($outcome['output_base64']))
            : $outcome['output'] ?? null;
        $this->outputTruncated = $outcome['output_truncated'] ?? false;
        $this->error = $outcome['error'] ?? null;
        $this->attempts = $outcome['attempts'];
    }

    public function succeeded(): bool
    {
        return $this->state === 'succeeded';
    }
}
