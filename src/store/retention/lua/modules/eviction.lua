-- Trims the index of results (results.lua), and the results themselves if there are too many.

local context = use('context')
local call, INDEX, RESULT = redis.call, context.prefix .. 'results', context.prefix .. 'result:'

local eviction = {}

-- A member's first line, and then its ids.
function eviction.lines_of(member)
  local lines = {}
  for line in string.gmatch(member, '[^\n]+') do
    lines[#lines + 1] = line
  end
  return lines
end

local function delete(lines, size, expiry)
  local doomed, are_entries = {}, string.find(lines[1], 'plain', 1, true)
  for i = 2, size + 1 do
    -- A later job with the same id may own the key by now.
    if are_entries or call('PEXPIRETIME', RESULT .. lines[i]) == expiry then
      doomed[#doomed + 1] = RESULT .. lines[i]
    end
  end
  context.count('results_evicted', doomed[1] and call('DEL', unpack(doomed)) or 0)
end

-- Forgets the members that have expired, then deletes the results that are next to expire until
-- `excess` are gone. Gives true if there is more to do.
function eviction.run(excess)
  local budget = 2000
  while budget > 0 do
    local oldest = call('ZRANGE', INDEX, 0, 0, 'WITHSCORES')
    local expiry = tonumber(oldest[2])
    if not expiry or (expiry >= context.now and excess <= 0) then
      return false
    end
    local lines = eviction.lines_of(oldest[1])
    local dropped = #lines - 1
    if expiry >= context.now then
      -- A member is not worth splitting to keep a thousandth more.
      dropped = dropped * 1000 <= use('retention').max_results and dropped or math.min(dropped, excess)
      delete(lines, dropped, expiry)
    end
    call('ZREM', INDEX, oldest[1])
    if dropped < #lines - 1 then
      call('ZADD', INDEX, expiry, lines[1] .. '\n' .. table.concat(lines, '\n', dropped + 2))
    end
    call('HINCRBY', context.prefix .. 'state', 'results', -dropped)
    excess, budget = excess - dropped, budget - dropped - 2
  end
  return true
end

return eviction
