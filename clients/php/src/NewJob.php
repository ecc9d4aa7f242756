<?php

declare(strict_types=1);

namespace Ackline;

use Ackline\Internal\Field;
use Ackline\Internal\Values\Value;
use DateTimeInterface;
use InvalidArgumentException;
use stdClass;

/**
 * A job to enqueue. Pass the options by name. Durations are in seconds.
 *
 * @phpstan-type Description array{queue: string, fields: stdClass, payload_base64?: string}
 */
final class NewJob
{
    /**
     * @internal
     * @var array<string, string> The fields of the XADD.
     */
    public readonly array $fields;

    public readonly int $priority;
    /** @var list<string> */
    public readonly array $tags;

    /**
     * @param mixed $payload Plain JSON, an instance of the class that the handler takes, or Bytes.
     * @param float|null $timeout With INF, there is no limit.
     * @param array<string, string> $meta Fields that the handler gets beside the payload.
     * @param 'json'|'msgpack'|null $encoding What a payload of Bytes holds.
     * @param float|null $debounce Start once no job with this id has been added for this long. Only the last one runs.
     * @param float|null $maxWait With $debounce, start at most this long after the first of those jobs.
     * @param bool $replace Take the place of the job with this id, if that has not started.
     * @param float|null $dedupTtl How long the id stays taken after this job's success. With 0, it is free at once.
     * @param int|null $priority From -100 to 100. Of a queue's waiting jobs, higher ones start first. It is declared
     *     as mixed, since PHP would otherwise cut off a fraction for a caller without strict types.
     * @param float|null $backoff The wait before the first retry. It doubles for each later one, up to $maxBackoff.
     * @param bool|null $atMostOnce A run that a crash, a shutdown or the timeout cuts off makes the job dead.
     * @param string|null $finalRun Internal, for the Laravel driver.
     * @param list<string> $tags Up to 10 words to find the job by, such as "order:77". They stay with its outcome.
     * @throws InvalidValue if the payload would not arrive as it is.
     * @throws InvalidArgumentException
     */
    public function __construct(
        public readonly ?string $type,
        public readonly mixed $payload = new stdClass(),
        public readonly ?string $id = null,
        public readonly ?string $key = null,
        public readonly ?float $delay = null,
        public readonly ?DateTimeInterface $runAt = null,
        public readonly ?float $expiresIn = null,
        public readonly ?float $timeout = null,
        public readonly ?int $maxAttempts = null,
        public readonly ?string $batch = null,
        public readonly ?string $afterBatch = null,
        public readonly ?string $replyTo = null,
        public readonly ?string $traceparent = null,
        public readonly ?string $tracestate = null,
        public readonly array $meta = [],
        public readonly ?string $encoding = null,
        public readonly ?float $debounce = null,
        public readonly ?float $maxWait = null,
        public readonly bool $replace = false,
        public readonly ?float $dedupTtl = null,
        mixed $priority = null,
        public readonly ?float $backoff = null,
        public readonly ?float $maxBackoff = null,
        public readonly ?bool $atMostOnce = null,
        ?string $finalRun = null,
        array $tags = [],
    ) {
        $this->priority = Field::priority($priority);
        $this->tags = Field::tags($tags);
        $this->checkOptions();
        $this->checkReplacement();
        $fields = [
            'type' => Field::name('type', $type),
            'payload' => $payload instanceof Bytes ? $payload->data : Value::payload($payload),
            'encoding' => $encoding,
            'id' => Field::id($id),
            'key' => Field::name('key', $key),
            'delay' => $delay === null ? null : Field::delay('delay', $delay),
            'run_at' => $runAt?->format(DateTimeInterface::RFC3339_EXTENDED),
            'expires_in' => $expiresIn === null ? null : Field::limit('expiresIn', $expiresIn),
            'timeout' => $timeout === null ? null : Field::timeout($timeout),
            'max_attempts' => $maxAttempts === null ? null : (string) Field::count('maxAttempts', $maxAttempts),
            'batch' => Field::name('batch', $batch),
            'after_batch' => Field::name('afterBatch', $afterBatch),
            'reply_to' => Field::name('replyTo', $replyTo),
            'traceparent' => $traceparent,
            'tracestate' => $tracestate,
            'ackline.tags' => $this->tags === [] ? null : implode(',', $this->tags),
            'ackline.priority' => $this->priority === 0 ? null : (string) $this->priority,
            'ackline.debounce' => $debounce === null ? null : Field::limit('debounce', $debounce),
            'ackline.max_wait' => $maxWait === null ? null : Field::limit('maxWait', $maxWait),
            'ackline.replace' => $replace ? 'true' : null,
            'ackline.dedup_ttl' => $dedupTtl === null ? null : Field::span('dedupTtl', $dedupTtl),
            'ackline.backoff' => $backoff === null ? null : Field::span('backoff', $backoff),
            'ackline.max_backoff' => $maxBackoff === null ? null : Field::span('maxBackoff', $maxBackoff),
            'ackline.at_most_once' => $atMostOnce === null ? null : ($atMostOnce ? 'true' : 'false'),
            'ackline.final_run' => $finalRun,
        ];
        $this->checkMeta($fields);
        $this->fields = array_filter($fields, is_string(...)) + $meta;
    }

    /**
     * The job as the pool protocol has it, for a follow-up or a child.
     *
     * @internal
     * @return Description
     */
    public function describe(string $queue): array
    {
        // As an array, the fields would be sent as [] if there are none.
        $job = ['queue' => Field::queue($queue), 'fields' => (object) $this->fields];
        if ($this->payload instanceof Bytes && !Field::isText($this->payload->data)) {
            unset($job['fields']->payload);
            $job['payload_base64'] = base64_encode($this->payload->data);
        }
        return $job;
    }

    private function checkOptions(): void
    {
        $problem = match (true) {
            $this->batch !== null && $this->batch === $this->afterBatch
                => 'a job cannot be both a member and the callback of one batch',
            $this->traceparent !== null
                && preg_match('/^[\da-f]{2}-[\da-f]{32}-[\da-f]{16}-[\da-f]{2}(-[ -~]*)?$/D', $this->traceparent) !== 1
                => 'traceparent must be a W3C traceparent',
            $this->tracestate !== null && !Field::isText($this->tracestate) => 'tracestate must be UTF-8',
            !in_array($this->encoding, [null, 'json', 'msgpack'], true) => 'encoding must be "json" or "msgpack"',
            $this->encoding === 'msgpack' && !$this->payload instanceof Bytes
                => 'a payload in MessagePack must be passed as Bytes',
            $this->payload instanceof Bytes && $this->payload->data === ''
                => 'a payload of Bytes must not be empty, since an empty field counts as absent',
            $this->dedupTtl !== null && $this->id === null => 'dedupTtl needs an id',
            count($this->meta) > 980 => 'meta must have at most 980 fields',
            default => null,
        };
        if ($problem !== null) {
            throw new InvalidArgumentException($problem);
        }
    }

    private function checkReplacement(): void
    {
        $option = $this->debounce === null ? 'replace' : 'debounce';
        $problem = match (true) {
            $this->maxWait !== null && $this->debounce === null => 'maxWait needs debounce',
            $this->debounce === null && !$this->replace => null,
            $this->id === null => "$option needs an id, which names the job to take the place of",
            $this->afterBatch !== null => "$option cannot go with afterBatch",
            default => null,
        };
        if ($problem !== null) {
            throw new InvalidArgumentException($problem);
        }
    }

    /** @param array<string, ?string> $reserved */
    private function checkMeta(array $reserved): void
    {
        /** @var array<array-key, mixed> $meta Nothing has enforced its documented type yet. */
        $meta = $this->meta;
        foreach ($meta as $name => $value) {
            $name = (string) $name;
            if (!Field::isName($name) || !is_string($value) || !Field::isText($value)) {
                throw new InvalidArgumentException('meta must map names to strings, both in UTF-8');
            }
            if (array_key_exists(strtolower($name), $reserved) || preg_match('/^(_|ackline\.)/i', $name) === 1) {
                throw new InvalidArgumentException("meta cannot have a field \"$name\", since that name is reserved");
            }
        }
    }
}
