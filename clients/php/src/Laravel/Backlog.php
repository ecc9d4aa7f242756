<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Ackline\Internal\Redis\Store;

/**
 * A queue's unfinished jobs at one moment, in Laravel's terms.
 *
 * @internal
 */
final class Backlog
{
    /**
     * KEYS: the stream, and the sets of the jobs that wait for their time and for a retry.
     * Returns the counts of jobs in the stream, running and scheduled, and the id of the first entry that waits, or "".
     */
    private const SCRIPT = <<<'LUA'
        local length = redis.call('XLEN', KEYS[1])
        local running, from, first = 0, '-', ''
        if length > 0 then
            for _, fields in ipairs(redis.call('XINFO', 'GROUPS', KEYS[1])) do
                local group = {}
                for index = 1, #fields, 2 do
                    group[fields[index]] = fields[index + 1]
                end
                if group['name'] == 'workers' then
                    running, from = group['pending'], '(' .. group['last-delivered-id']
                end
            end
            local entry = redis.call('XRANGE', KEYS[1], from, '+', 'COUNT', 1)[1]
            if entry then
                first = entry[1]
            end
        end
        return {length, running, redis.call('ZCARD', KEYS[2]) + redis.call('ZCARD', KEYS[3]), first}
        LUA;

    /** @param int|null $waitingSince In Unix seconds. */
    private function __construct(
        public readonly int $pending,
        public readonly int $reserved,
        public readonly int $delayed,
        public readonly ?int $waitingSince,
    ) {
    }

    public static function read(Store $store, string $key): self
    {
        /** @var array{int, int, int, string} $reply */
        $reply = $store->evaluate(self::SCRIPT, [$key, "$key:in:scheduled", "$key:in:retrying"]);
        [$length, $running, $scheduled, $first] = $reply;
        $since = $first === '' ? null : intdiv((int) strstr($first, '-', true), 1000);
        return new self(max(0, $length - $running), $running, $scheduled, $since);
    }
}
