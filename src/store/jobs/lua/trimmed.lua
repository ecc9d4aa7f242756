-- Says whether entries have been removed from outside.
--
-- Reply   {how many, ms since that was last noticed}

local context = use('context')

local missing = math.max(use('trimming').unaccounted(), 0)
local noticed_at = redis.call('HGET', context.runtime, 'trimmed_at')
return {
  missing + (redis.call('HGET', context.prefix .. 'stats', 'trimmed') or 0),
  missing > 0 and 0 or noticed_at and math.max(context.now - noticed_at, 0),
}
