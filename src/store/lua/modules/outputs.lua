-- Large outputs, which are the first thing to go when Redis is at maxmemory.
--
-- The sorted set `outputs` lists the results that have one, by their expiry. A member is the result's
-- size, the job's id, and the same outcome without its output, on a line each.

local context = use('context')
local call, INDEX = redis.call, context.prefix .. 'outputs'

local outputs = {}

-- Room for producers, beyond what the caller needs.
local HEADROOM = 16777216

function outputs.remember(id, size, short_outcome, expiry)
  call('ZADD', INDEX, expiry, size .. '\n' .. id .. '\n' .. short_outcome)
end

-- Drops the outputs that are next to expire. Gives true if that freed `bytes`, and some more.
function outputs.make_room(bytes)
  local rows = call('ZRANGE', INDEX, context.now, '+inf', 'BYSCORE', 'LIMIT', 0, 1000, 'WITHSCORES')
  local freed = 0
  for i = 1, #rows, 2 do
    if freed >= bytes + HEADROOM then
      break
    end
    local size, id, short_outcome = string.match(rows[i], '^(%d+)\n([^\n]+)\n(.*)$')
    local result = use('results').PREFIX .. id
    -- A later job with the same id may own the key by now.
    if call('PEXPIRETIME', result) == tonumber(rows[i + 1]) then
      call('SET', result, short_outcome, 'KEEPTTL')
      context.count('outputs_dropped')
      freed = freed + size
    end
    call('ZREM', INDEX, rows[i])
  end
  return freed > bytes
end

return outputs
