-- Result keys, and the index that keeps their number under max_results.
--
-- The index is the sorted set `results`. A member lists the ids of one batch, after a line that
-- makes it unique, and its score is when they expire. The field `results` of `state` counts the ids.

local function result_key(id)
  return STREAM .. ':result:' .. id
end

-- The retention that the queue's workers use, or the caller's if there have been none.
local function saved_keep()
  local saved = call('HGET', key('state'), 'keep')
  return saved and cjson.decode(saved) or input.keep
end

local unindexed = {}

local function batch_name(kind)
  return string.format('%s.%06d.%s', clock[1], clock[2], kind)
end

local function store_result(id, outcome, ttl)
  local batch = unindexed[ttl]
  if not batch then
    batch = { name = batch_name(ttl), expiry = tostring(NOW + ttl) }
    unindexed[ttl] = batch
  end
  call('SET', result_key(id), outcome, 'PXAT', batch.expiry)
  batch[#batch + 1] = id
end



-- Forgets the expired batches, then deletes the results that are next to expire until `excess`
-- are gone. Gives true if there is more to do.
local function drop_results(excess)
  local budget = 2000
  while budget > 0 do
    local oldest = call('ZRANGE', key('results'), 0, 0, 'WITHSCORES')
    local expiry = tonumber(oldest[2])
    if not expiry or (expiry >= NOW and excess <= 0) then
      return false
    end
    local lines = {}
    for line in string.gmatch(oldest[1], '[^\n]+') do
      append(lines, line)
    end
    local dropped = #lines - 1
    if expiry >= NOW then
      -- A batch is not worth splitting to keep a thousandth more.
      dropped = dropped * 1000 <= input.keep.max_results and dropped or math.min(dropped, excess)
      local doomed, is_plain = {}, string.find(lines[1], 'plain', 1, true)
      for i = 2, dropped + 1 do
        -- A later job with the same id may own the key by now, unless that id is an entry's.
        if is_plain or call('PEXPIRETIME', result_key(lines[i])) == expiry then
          doomed[#doomed + 1] = result_key(lines[i])
        end
      end
      count('results_evicted', #doomed > 0 and call('DEL', unpack(doomed)) or 0)
    end
    call('ZREM', key('results'), oldest[1])
    if dropped < #lines - 1 then
      call('ZADD', key('results'), expiry, lines[1] .. '\n' .. table.concat(lines, '\n', dropped + 2))
    end
    call('HINCRBY', key('state'), 'results', -dropped)
    excess, budget = excess - dropped, budget - dropped - 2
  end
  return true
end

append(deferred, function()
  for _, batch in pairs(unindexed) do
    call('ZADD', key('results'), batch.expiry, batch.name .. '\n' .. table.concat(batch, '\n'))
    local total = call('HINCRBY', key('state'), 'results', #batch)
    if total > input.keep.max_results then
      drop_results(total - input.keep.max_results)
    end
  end
  unindexed = {}
end)
