-- Deletes what has outlived its retention, and keeps the queue's records.
--
-- Inputs  keep; for_worker. A worker's `keep` is saved, and goes before anyone else's.
-- Reply   {1 if there is more to do, 1 if there are keys to rebalance, the queue's counters}

if input.for_worker then
  call('HSET', key('state'), 'keep', cjson.encode(input.keep))
else
  input.keep = saved_keep()
end

local BATCH = 500
local more = drop_results(0)

local function due_in(name, before)
  local members = call('ZRANGE', key(name), '-inf', '(' .. before, 'BYSCORE', 'LIMIT', 0, BATCH)
  more = more or #members == BATCH
  return members
end

local function prune_dead()
  local is_spent = allowance(200)
  local cursor = walk_stream(DEAD, false, '-', math.max(NOW - input.keep.dead_ttl, 0), function(dead)
    forget_dead(dead)
    count('dead_pruned')
    return is_spent(dead[2])
  end)
  more = more or cursor
end

-- A record that makes duplicates is needed until every entry from its time has been read.
local function read_up_to()
  local unread = call('XRANGE', STREAM, '(' .. last_read(), '+', 'COUNT', 1)[1]
  return math.min(NOW, unread and entry_time(unread[1]) or NOW)
end

local function prune_endings()
  local ids = due_in('ended:until', read_up_to())
  if #ids > 0 then
    call('HDEL', key('ended'), unpack(ids))
    call('ZREM', key('ended:until'), unpack(ids))
  end
end

local function prune_batches()
  for _, name in ipairs(due_in('batches', read_up_to())) do
    local members = call('SRANDMEMBER', key('members:' .. name), 5)
    if #members == 0 then
      call('DEL', key('batch:' .. name))
      call('ZREM', key('batches'), name)
    else
      call('ZADD', key('batches'), NOW + BATCH_RECHECK, name)
    end
    -- A member that was deleted from outside must not keep the callback waiting for ever.
    for _, origin in ipairs(members) do
      if not locate(origin) then
        call('ZADD', key('batches'), 0, name)
        leave_batch(name, origin, 'dead')
        more = true
      end
    end
  end
end

local function prune_marks()
  local marks, read = call('HRANDFIELD', key('marks'), 100, 'WITHVALUES'), last_read()
  for i = 1, #marks, 2 do
    if not entry_before(read, marks[i + 1]) then
      call('HDEL', key('marks'), marks[i])
    end
  end
end

local function prune_waiters()
  for _, id in ipairs(due_in('waited', NOW)) do
    if find(id) then
      call('ZADD', key('waited'), NOW + MIN_REPLY_TTL, id)
    else
      call('DEL', key('waiters:' .. id))
      call('ZREM', key('waited'), id)
    end
  end
end

local function prune_workers()
  for _, name in ipairs(due_in('workers', NOW)) do
    call('ZREM', key('workers'), name)
    call('HDEL', key('state'), 'epoch:' .. name, 'lease:' .. name, 'worker:' .. name)
  end
  local alive = {}
  for _, name in ipairs(call('ZRANGE', key('workers'), 0, -1)) do
    alive[name] = true
  end
  for _, consumer in ipairs(if_grouped('XINFO', 'CONSUMERS', STREAM, GROUP) or {}) do
    consumer = to_map(consumer)
    -- Deleting a consumer drops its pending entries for good.
    if consumer.pending == 0 and not alive[consumer.name] then
      call('XGROUP', 'DELCONSUMER', STREAM, GROUP, consumer.name)
    end
  end
end

-- A job that is deleted from outside leaves its index entries behind. A few are checked each time.
local function sweep(name, origin_of)
  local sample = call('HRANDFIELD', key(name), 10, 'WITHVALUES')
  for i = 1, #sample, 2 do
    local origin = origin_of(sample[i], sample[i + 1])
    if call('HEXISTS', key('parked'), origin) == 0 and not locate(origin) then
      call('HDEL', key(name), sample[i])
      more = true
    end
  end
end

prune_dead()
if in_use('ended') then
  prune_endings()
end
if in_use('batches') then
  prune_batches()
end
if in_use('marks') then
  prune_marks()
end
prune_waiters()
prune_workers()
sweep('cancels', function(origin) return origin end)
sweep('ids', function(_, origin) return origin end)
sweep('moved', function(origin) return origin end)
sweep('notes', function(field) return string.match(field, '[^:]*$') end)
notice_trimming()
flush()
local totals = call('HGETALL', key('stats'))
take_sample(to_map(totals))
return { more and 1 or 0, in_use('keys') and 1 or 0, totals }
