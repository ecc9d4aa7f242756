<?php

declare(strict_types=1);

namespace Ackline;

use Ackline\Internal\Json;
use Ackline\Internal\Values\Decoder;
use Ackline\Internal\Values\Mismatch;
use Ackline\Internal\Values\Type;
use Error;

/** How a job ended. */
final class Outcome
{
    public readonly string $id;
    /** What the job's XADD returned. */
    public readonly ?string $entryId;
    /** @internal The earliest entry that the job stands for, which differs if it has replaced others. */
    public readonly ?string $firstEntryId;
    public readonly ?string $type;
    public readonly ?string $key;
    /** @var list<string> */
    public readonly array $tags;
    /** It is "succeeded", "dead", "cancelled" or "expired". */
    public readonly string $state;
    /** What the handler returned, with JSON objects as arrays. With $outputTruncated, it throws OutputUnavailable. */
    public readonly mixed $output;
    /** Whether the output has not been stored whole. */
    public readonly bool $outputTruncated;
    /** Why that is. */
    public readonly ?string $outputError;
    /** Whether a credential was taken out of an HTTP handler's output. */
    public readonly bool $outputRedacted;
    public readonly ?string $error;
    /** The class of the exception in $error, if a handler has thrown one. The next two are its other parts. */
    public readonly ?string $errorClass;
    public readonly ?string $errorMessage;
    public readonly ?string $errorTrace;
    public readonly int $attempts;

    /**
     * @internal
     * @param string $json The whole outcome, as the worker recorded it.
     */
    public function __construct(public readonly string $json)
    {
        /**
         * @var array{
         *     id: string, state: string, attempts: int, error?: ?string, output?: mixed, output_base64?: string,
         *     output_truncated?: bool, output_dropped?: bool, output_error?: string, output_redacted?: bool,
         *     entry_id?: string, first_entry_id?: string, type?: ?string, key?: ?string, tags?: list<string>,
         *     error_class?: string, error_message?: string, error_trace?: string,
         * } $outcome
         */
        $outcome = Json::decode($json);
        $this->id = $outcome['id'];
        $this->entryId = $outcome['entry_id'] ?? null;
        $this->firstEntryId = $outcome['first_entry_id'] ?? $this->entryId;
        $this->type = $outcome['type'] ?? null;
        $this->key = $outcome['key'] ?? null;
        $this->tags = $outcome['tags'] ?? [];
        $this->state = $outcome['state'];
        $this->outputTruncated = $outcome['output_truncated'] ?? false;
        $this->outputError = $this->outputTruncated
            ? $outcome['output_error']
                ?? (isset($outcome['output_dropped']) ? 'Redis was full' : 'it was larger than max_output')
            : null;
        $this->outputRedacted = $outcome['output_redacted'] ?? false;
        $this->error = $outcome['error'] ?? null;
        $this->errorClass = $outcome['error_class'] ?? null;
        $this->errorMessage = $outcome['error_message'] ?? null;
        $this->errorTrace = $outcome['error_trace'] ?? null;
        $this->attempts = $outcome['attempts'];
        if ($this->outputTruncated) {
            // PHP then sends reads to __get(), and leaves the property out of var_dump() and json_encode().
            unset($this->output);
        } else {
            $this->output = isset($outcome['output_base64'])
                ? new Bytes((string) base64_decode($outcome['output_base64']))
                : $outcome['output'] ?? null;
        }
    }

    public function __get(string $name): never
    {
        throw $name === 'output' ? new OutputUnavailable($this) : new Error("Outcome has no property \$$name");
    }

    /** So that `$outcome->output ?? []` throws too, and does not pass a lost output off as an empty one. */
    public function __isset(string $name): bool
    {
        return $name === 'output';
    }

    public function succeeded(): bool
    {
        return $this->state === 'succeeded';
    }

    /**
     * The output as an instance of the class that the handler returns, or as a stdClass.
     *
     * @template T of object
     * @param class-string<T> $class
     * @return T
     * @throws OutputUnavailable
     * @throws InvalidValue if the output does not fit the class.
     */
    public function outputAs(string $class): object
    {
        if ($this->output instanceof Bytes) {
            return $this->output instanceof $class ? $this->output : throw new InvalidValue('output', 'is not JSON');
        }
        try {
            /** @var T */
            return Decoder::decode(Json::member($this->json, 'output'), new Type([$class]));
        } catch (Mismatch $mismatch) {
            throw $mismatch->refusal('output');
        }
    }
}
