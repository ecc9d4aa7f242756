-- Batches. A job with the field `batch` is a member. One with `after_batch` seals the batch and is
-- its callback: it stays parked until no member is unfinished.
--
--   members:NAME   set of the unfinished members
--   batch:NAME     hash: how many members ended in each state; `callback`; `closed` once that is let go
--   batches        sorted set of the names, by when the pruner should look at each

local context = use('context')
local call, PREFIX = redis.call, context.prefix
local INDEX, BATCH, MEMBERS = PREFIX .. 'batches', PREFIX .. 'batch:', PREFIX .. 'members:'

local batches = { RECHECK = 60000 }
local opened = {}

function batches.open(name)
  if not opened[name] then
    if call('HEXISTS', BATCH .. name, 'closed') == 1 then
      call('DEL', BATCH .. name)
    end
    call('ZADD', INDEX, context.now + batches.RECHECK, name)
    opened[name] = true
  end
end

function batches.join(job)
  batches.open(job.batch)
  call('SADD', MEMBERS .. job.batch, job.origin)
end

local function start_callback(batch)
  local place, totals = use('place'), {}
  local callback = place.read_parked(batch.callback)
  if callback then
    for i, state in ipairs({ 'succeeded', 'dead', 'cancelled', 'expired' }) do
      totals[i] = '"' .. state .. '":' .. (batch[state] or 0)
    end
    local record = use('record').renewed(callback.record, '"attempts":0,"batch":{' .. table.concat(totals, ',') .. '}')
    place.add_again(callback, place.with_record(callback, record))
    call('HDEL', PREFIX .. 'parked', callback.origin)
  end
end

local function close_if_complete(name)
  if call('EXISTS', MEMBERS .. name) == 1 then
    return
  end
  opened[name] = nil
  local batch, keep = use('tables').to_map(call('HGETALL', BATCH .. name)), use('retention')
  if not batch.callback then
    return call('ZADD', INDEX, context.now + keep.dead_ttl, name)
  end
  start_callback(batch)
  -- It is remembered for a while, so that a seal which is sent again makes no second callback.
  call('HSET', BATCH .. name, 'closed', context.now)
  call('HDEL', BATCH .. name, 'callback')
  call('ZADD', INDEX, context.now + keep.dedup_ttl, name)
end

-- Without a state, the job turned out not to be a member.
function batches.leave(name, origin, state)
  if call('SREM', MEMBERS .. name, origin) == 1 then
    if state then
      call('HINCRBY', BATCH .. name, state, 1)
    end
    close_if_complete(name)
  end
end

function batches.has_member(name, origin)
  return call('SISMEMBER', MEMBERS .. name, origin) == 1
end

function batches.is_sealed(name)
  local batch = call('HMGET', BATCH .. name, 'callback', 'closed')
  return batch[1] or batch[2]
end

-- The callback has been parked.
function batches.seal(name, callback)
  call('HSET', BATCH .. name, 'callback', callback)
  close_if_complete(name)
end

-- A callback that ends while it waits makes room for another.
function batches.unseal(name, callback)
  if call('HGET', BATCH .. name, 'callback') == callback then
    call('HDEL', BATCH .. name, 'callback')
  end
end

return batches
