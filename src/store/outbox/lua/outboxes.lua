-- What the relays have last reported. KEYS[1] is the hash PREFIX:outboxes, of "TIME JSON" by name.
--
-- Inputs  name and report, to store one
-- Reply   without those, {now, the reports}

local context = use('context')
local input = context.input

if input.report then
  return redis.call('HSET', KEYS[1], input.name, string.format('%d %s', context.now, input.report))
end
return { context.now, redis.call('HVALS', KEYS[1]) }
