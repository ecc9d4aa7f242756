-- What is kept of finished jobs gives way before Redis refuses new ones: first their history, then large outputs,
-- and then whole results. A queue that keeps little is not the cause, and until Redis is full it gives up nothing.

local context, expiries = use('context'), use('expiries')

local memory = {}

-- The share of maxmemory from which room is made.
local HIGH_WATER = 0.9
-- Assumed where INFO is not allowed, once Redis has refused a write.
local USUAL_LIMIT, USUAL_EXCESS = 33554432, 16777216
-- About what Redis needs for a result without a large output, and how much of those a queue always keeps.
local RESULT_BYTES, MIN_RESULTS_BYTES = 400, 1048576
-- Results can outweigh the jobs that they replace, and a full Redis has to drain.
local FULL_MEMORY_TTL = 60000

-- The bytes in use, maxmemory, and whether Redis evicts nothing. Gives nil without a limit, or without INFO.
function memory.usage()
  local info = redis.pcall('INFO', 'memory')
  local function number(name)
    return tonumber(string.match(info, '\n' .. name .. ':(%d+)')) or 0
  end
  if type(info) == 'string' and number('maxmemory') > 0 then
    return number('used_memory') - number('mem_not_counted_for_evict'), number('maxmemory'),
      string.find(info, 'maxmemory_policy:noeviction')
  end
end

-- The bytes above the mark, and maxmemory. With another policy, Redis evicts results by itself.
local function pressure()
  local used, limit, keeps_all = memory.usage()
  if keeps_all then
    return used - HIGH_WATER * limit, limit
  end
  return context.input.memory_full and USUAL_EXCESS or 0, USUAL_LIMIT
end

-- Makes room, and for `needed` more bytes. Gives true if there is more to do, and the bytes that it has freed.
function memory.give_way(needed)
  local excess, limit = pressure()
  excess = excess + (needed or 0)
  if excess <= 0 then
    return false, 0
  end
  local floor = context.input.memory_full and 0 or limit / 16
  local more, freed = use('archive').trim(math.min(excess, expiries.weight_of('history') - floor))
  local has_more_outputs, dropped = use('outputs').trim(math.min(excess - freed, expiries.weight_of('outputs') - floor))
  more, freed = more or has_more_outputs, freed + dropped
  local spare = expiries.weight_of('results') - math.max(limit / 4, MIN_RESULTS_BYTES) / RESULT_BYTES
  local count = math.min((excess - freed) / RESULT_BYTES, spare)
  return more or count >= 1 and use('results').trim(math.floor(count)), freed
end

-- Changes what is to be stored for `size` jobs (finish.lua), when Redis is full.
function memory.economise(jobs, size)
  if jobs.ttl > FULL_MEMORY_TTL then
    jobs.ttl = FULL_MEMORY_TTL
    context.count('results_shortened', size)
  end
  local columns, short, needed = use('columns'), jobs.short_outcomes, 2 * use('tables').total_length(jobs.outcomes)
  if select(2, memory.give_way(needed)) < needed and short then
    context.count('outputs_dropped', #columns.having(size, short, short))
    jobs.outcomes, jobs.short_outcomes = columns.filled(short, jobs.outcomes), nil
  end
end

return memory
