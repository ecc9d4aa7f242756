<?php

declare(strict_types=1);

namespace Ackline\Internal\Redis;

use Ackline\EnqueueFailed;
use Closure;
use Throwable;

/**
 * Adds many entries to one stream, and keeps track of what has become of each.
 *
 * @internal
 */
final class BulkAdd
{
    private const CHUNK_ENTRIES = 1000;
    private const CHUNK_BYTES = 1024 * 1024;

    /** @var array<int, string> */
    private array $added = [];
    /** @var array<int, true> The entries that have been sent, and have had no reply. */
    private array $unanswered = [];

    /**
     * @param list<array<string, string>> $entries
     * @param Closure(int, string): mixed $onAdded It gets the index and the entry id.
     */
    private function __construct(
        private readonly string $key,
        private readonly array $entries,
        private readonly Closure $onAdded,
    ) {
    }

    /**
     * @param list<array<string, string>> $entries
     * @param Closure(int, string): mixed $onAdded It gets the index and the entry id.
     * @return list<string> The jobs' ids.
     * @throws EnqueueFailed
     */
    public static function send(Connection $connection, string $key, array $entries, Closure $onAdded): array
    {
        $bulk = new self($key, $entries, $onAdded);
        try {
            while (count($bulk->added) < count($entries)) {
                $connection->run($bulk->sendNext(...));
            }
        } catch (Throwable $error) {
            throw new EnqueueFailed(count($entries), $bulk->added, array_keys($bulk->unanswered), $error);
        }
        return array_values($bulk->added);
    }

    /** The first entry goes alone, so that a Redis that is full or away leaves no doubt about a whole chunk. */
    private function sendNext(Store $store): void
    {
        $start = count($this->added);
        if ($start > 0 && $store->hasPipelines()) {
            $this->sendChunk($store, $start);
            return;
        }
        $this->unanswered = [$start => true];
        try {
            $this->record($start, $store->add($this->key, $this->entries[$start]));
        } catch (Throwable $error) {
            if (Refusal::code($error) !== null) {
                $this->unanswered = [];
            }
            throw $error;
        }
    }

    private function sendChunk(Store $store, int $start): void
    {
        $chunk = [];
        $bytes = 0;
        foreach (array_slice($this->entries, $start, self::CHUNK_ENTRIES) as $fields) {
            $bytes += array_sum(array_map(strlen(...), $fields));
            if ($bytes > self::CHUNK_BYTES && $chunk !== []) {
                break;
            }
            $this->unanswered[$start + count($chunk)] = true;
            $chunk[] = $fields;
        }
        $refusal = null;
        foreach ($store->addAll($this->key, $chunk) as $offset => $reply) {
            if (is_string($reply)) {
                $this->record($start + $offset, $reply);
            } else {
                unset($this->unanswered[$start + $offset]);
                $refusal ??= $reply;
            }
        }
        if ($refusal !== null) {
            throw $refusal;
        }
    }

    private function record(int $index, string $entryId): void
    {
        unset($this->unanswered[$index]);
        $this->added[$index] = $this->entries[$index]['id'] ?? $entryId;
        ($this->onAdded)($index, $entryId);
    }
}
