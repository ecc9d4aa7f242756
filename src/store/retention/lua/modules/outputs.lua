-- Large outputs, which are the first thing to go when Redis is at maxmemory.
--
-- The sorted set `outputs` lists the results that have one, by their expiry. A member is the result's
-- size, the job's id, and the same outcome without its output, on a line each.

local context = use('context')
local call, INDEX = redis.call, context.prefix .. 'outputs'

local outputs = {}

-- Room for producers, beyond what the caller needs.
local HEADROOM = 16777216

-- Results can outweigh the jobs that they replace, and a full Redis has to drain.
local FULL_MEMORY_TTL = 60000

-- The three are columns (columns.lua).
function outputs.remember(ids, outcomes, short_outcomes, expiry)
  for i = 1, #ids do
    if short_outcomes[i] then
      call('ZADD', INDEX, expiry, #outcomes[i] .. '\n' .. ids[i] .. '\n' .. short_outcomes[i])
    end
  end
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

-- Changes what is to be stored for `size` jobs (finish.lua), when Redis is full.
function outputs.economise(jobs, size)
  if jobs.ttl > FULL_MEMORY_TTL then
    jobs.ttl = FULL_MEMORY_TTL
    context.count('results_shortened', size)
  end
  local columns, short = use('columns'), jobs.short_outcomes
  if not outputs.make_room(2 * use('tables').total_length(jobs.outcomes)) and short then
    context.count('outputs_dropped', #columns.having(size, short, short))
    jobs.outcomes, jobs.short_outcomes = columns.filled(short, jobs.outcomes), nil
  end
end

return outputs
