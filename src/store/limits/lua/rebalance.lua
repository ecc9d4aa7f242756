-- Visits some keys, and lets through the held jobs that have room. That is needed after per_key was
-- raised or lifted, and after a job that had a key's slot was deleted from outside.
--
-- Inputs  cursor
-- Reply   the cursor to go on from, or nil at the end

local context = use('context')
local call, PREFIX = redis.call, context.prefix

local function holds_slot(origin)
  local limits, place = use('state').limits, use('place')
  return place.is_in_stream(origin) or limits.ordered and place.is_unfinished(origin)
    or call('ZSCORE', PREFIX .. 'scheduled', origin) and not call('ZSCORE', PREFIX .. 'retrying', origin)
    or limits.block_on_dead and use('dead').entry_of(origin)
end

local function rebalance(name)
  for _, origin in ipairs(call('SRANDMEMBER', PREFIX .. 'active:' .. name, 5)) do
    if not holds_slot(origin) then
      call('SREM', PREFIX .. 'active:' .. name, origin)
    end
  end
  use('key_limit').refill(name)
end

local page = call('SSCAN', PREFIX .. 'keys', context.input.cursor, 'COUNT', 20)
for _, name in ipairs(page[2]) do
  use('isolate').try(rebalance, name)
end
return page[1] ~= '0' and page[1]
