-- Batches. A job with the field `batch` is a member. One with `after_batch` seals the batch and is
-- its callback: it stays parked until no member is unfinished.
--
--   members:NAME   set of the unfinished members
--   batch:NAME     hash: how many members ended in each state; `callback`; `closed` once that is let go
--   batches        sorted set of the names, by when the pruner should look at each

local BATCH_RECHECK = 60000
local FINAL_STATES = { 'succeeded', 'dead', 'cancelled', 'expired' }

local batches_opened = {}

local function open_batch(name)
  if not batches_opened[name] then
    batches_opened[name] = true
    if call('HEXISTS', key('batch:' .. name), 'closed') == 1 then
      call('DEL', key('batch:' .. name))
    end
    call('ZADD', key('batches'), NOW + BATCH_RECHECK, name)
  end
end

local function join_batch(job)
  open_batch(job.batch)
  call('SADD', key('members:' .. job.batch), job.origin)
end

local function close_if_complete(name)
  if call('EXISTS', key('members:' .. name)) == 1 then
    return
  end
  batches_opened[name] = nil
  local batch = to_map(call('HGETALL', key('batch:' .. name)))
  if not batch.callback then
    call('ZADD', key('batches'), NOW + input.keep.dead_ttl, name)
    return
  end
  local callback = read_parked(batch.callback)
  if callback then
    local totals = {}
    for _, state in ipairs(FINAL_STATES) do
      append(totals, '"' .. state .. '":' .. (batch[state] or 0))
    end
    add_again(callback.origin, with_record(callback, '{"attempts":0,"batch":{' .. table.concat(totals, ',') .. '}}'))
    call('HDEL', key('parked'), callback.origin)
  end
  -- It is remembered for a while, so that a seal which is sent again makes no second callback.
  call('HSET', key('batch:' .. name), 'closed', NOW)
  call('HDEL', key('batch:' .. name), 'callback')
  call('ZADD', key('batches'), NOW + input.keep.dedup_ttl, name)
end

-- Without a state, the job turned out not to be a member.
local function leave_batch(name, origin, state)
  if call('SREM', key('members:' .. name), origin) == 1 then
    if state then
      call('HINCRBY', key('batch:' .. name), state, 1)
    end
    close_if_complete(name)
  end
end

local function is_sealed(name)
  local batch = call('HMGET', key('batch:' .. name), 'callback', 'closed')
  return batch[1] or batch[2]
end

-- A callback that is cancelled while it waits makes room for another.
local function unseal_batch(job)
  if call('HGET', key('batch:' .. job.after_batch), 'callback') == job.origin then
    call('HDEL', key('batch:' .. job.after_batch), 'callback')
  end
end

local function seal_batch(job)
  open_batch(job.after_batch)
  set_aside(job)
  call('HSET', key('batch:' .. job.after_batch), 'callback', job.origin)
  close_if_complete(job.after_batch)
end
