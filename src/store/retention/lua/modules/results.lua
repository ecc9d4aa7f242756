-- Result keys, and the index that keeps their number under max_results.
--
-- The index is the sorted set `results`. A member lists the ids that were stored together, after a
-- line that makes it unique, and its score is when they expire. The field `results` of `state` counts
-- the ids.

local context = use('context')
local call, PREFIX = redis.call, context.prefix

local results = { PREFIX = PREFIX .. 'result:' }
local stored = 0

-- `are_entries` says that the ids are entry ids, which no later job can have. Gives the expiry.
function results.store(ids, outcomes, ttl, are_entries)
  local start, expiry = results.PREFIX, string.format('%d', context.now + ttl)
  for i = 1, #ids do
    call('SET', start .. ids[i], outcomes[i], 'PXAT', expiry)
  end
  stored = stored + 1
  local name = string.format('%d.%06d.%s%04d\n', context.now_us / 1000000, context.now_us % 1000000,
    are_entries and 'plain' or '', stored)
  call('ZADD', PREFIX .. 'results', expiry, name .. table.concat(ids, '\n'))
  local excess = call('HINCRBY', PREFIX .. 'state', 'results', #ids) - use('retention').max_results
  if excess > 0 then
    use('eviction').run(excess)
  end
  return expiry
end

return results
