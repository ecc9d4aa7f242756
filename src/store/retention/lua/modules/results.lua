-- Result keys. Each weighs 1 in expiries.lua, which keeps their number under max_results.

local context = use('context')
local call, START = redis.call, context.prefix .. 'result:'

local results = { PREFIX = START }

-- Redis's memory is looked at once for so many results.
local CHECK_EVERY = 1024

local function evict(names, expiry, excess)
  if expiry < context.now then
    return
  end
  local expiries, is_entry, doomed = use('expiries'), use('entry_id').is_reserved, {}
  -- A member is not worth splitting to keep a thousandth more.
  local size = #names * 1000 <= use('retention').max_results and #names or math.min(#names, math.ceil(excess))
  for i = 1, size do
    if is_entry(names[i]) or expiries.is_same(START .. names[i], expiry) then
      doomed[#doomed + 1] = START .. names[i]
    end
  end
  context.count('results_evicted', doomed[1] and call('DEL', unpack(doomed)) or 0)
  if size < #names then
    expiries.add('results', expiry, { unpack(names, size + 1) }, #names - size)
  end
end

-- Forgets what has expired, and deletes what is next to expire until `excess` are gone. Gives true if there is
-- more to do.
function results.trim(excess)
  return (use('expiries').trim('results', context.now, excess, evict))
end

-- For jobs that end (finish.lua). Gives the expiry, and whether it is time to look at Redis's memory.
function results.store(names, jobs)
  local expiry, outcomes = context.now + jobs.ttl, jobs.outcomes
  local time = string.format('%d', expiry)
  for i = 1, #names do
    call('SET', START .. names[i], outcomes[i], 'PXAT', time)
  end
  local count = use('expiries').add('results', expiry, names, #names)
  if count > use('retention').max_results then
    results.trim(count - use('retention').max_results)
  end
  return expiry, count % CHECK_EVERY < #names
end

return results
