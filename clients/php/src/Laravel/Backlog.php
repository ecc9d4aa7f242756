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
     * KEYS: the stream, the sets of the jobs that wait for their time and for a retry, and the order by priority.
     * Returns the counts of jobs in the stream, running and scheduled, and when the first that waits was added, or 0.
     */
    private const SCRIPT = <<<'LUA'
        local function info(...)
            local rows = {}
            for _, fields in ipairs(redis.call('XINFO', ...)) do
                local row = {}
                for index = 1, #fields, 2 do
                    row[fields[index]] = fields[index + 1]
                end
                rows[row['name']] = row
            end
            return rows
        end
        local length, running, since = redis.call('XLEN', KEYS[1]), 0, math.huge
        if length > 0 then
            local group = info('GROUPS', KEYS[1])['workers']
            for name, consumer in pairs(group and info('CONSUMERS', KEYS[1], 'workers') or {}) do
                -- These two have the jobs that workers have handed back.
                if name ~= 'ackline:returned' and name ~= 'ackline:suspects' then
                    running = running + consumer['pending']
                end
            end
            local from = group and '(' .. group['last-delivered-id'] or '-'
            local entry = redis.call('XRANGE', KEYS[1], from, '+', 'COUNT', 1)[1]
            since = entry and tonumber(string.match(entry[1], '%d+')) or since
            -- The first of each priority is its oldest.
            local first = redis.call('ZRANGE', KEYS[4], 0, 0, 'WITHSCORES')
            while first[1] do
                since = math.min(since, tonumber(string.match(first[1], '%d+')))
                first = redis.call('ZRANGE', KEYS[4], '(' .. first[2], '+inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')
            end
        end
        local scheduled = redis.call('ZCARD', KEYS[2]) + redis.call('ZCARD', KEYS[3])
        return {length, running, scheduled, since < math.huge and since or 0}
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
        /** @var array{int, int, int, int} $reply */
        $reply = $store->evaluate(self::SCRIPT, [$key, "$key:in:scheduled", "$key:in:retrying", "$key:order"]);
        [$length, $running, $scheduled, $addedAt] = $reply;
        $since = $addedAt === 0 ? null : intdiv($addedAt, 1000);
        return new self(max(0, $length - $running), $running, $scheduled, $since);
    }
}
