-- Batches. A job with the field `batch` is a member. One with `after_batch` seals the batch and is
-- its callback: it stays parked until no member is unfinished.
--
--   members:NAME   set of the origins of the unfinished members. A member that is a duplicate, or has been
--                  replaced, is there as "ENTRY ID" until the job that stands for it ends (waiters.lua).
--   batch:NAME     hash: how many members ended in each state; `callback`; `closed` once that is let go;
--                  `reopened_by`, the first member of a batch whose name has been used before
--   batches        sorted set of the names, by when the pruner should look at each

local context = use('context')
local call, PREFIX = redis.call, context.prefix
local INDEX, BATCH, MEMBERS = PREFIX .. 'batches', PREFIX .. 'batch:', PREFIX .. 'members:'

local RECHECK = 60000

local batches = {}
local opened = {}

-- `member` is the one that opens it, if any.
function batches.open(name, member)
  if not opened[name] then
    if call('HEXISTS', BATCH .. name, 'closed') == 1 then
      call('DEL', BATCH .. name)
      if member and use('entry_id').is_valid(member) then
        call('HSET', BATCH .. name, 'reopened_by', member)
      end
    end
    call('ZADD', INDEX, context.now + RECHECK, name)
    opened[name] = true
  end
end

function batches.join(name, member)
  batches.open(name, member)
  call('SADD', MEMBERS .. name, member)
end

local function start_callback(batch)
  local callback, totals = use('find').body(batch.callback), {}
  if callback then
    for _, state in ipairs({ 'succeeded', 'dead', 'cancelled', 'expired' }) do
      totals[state] = tonumber(batch[state]) or 0
    end
    callback.new_record = cjson.encode({ attempts = 0, batch = totals })
    use('promotion').queue({ callback })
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

-- Whether a callback with this origin is too late. One from before a new batch is a repeat of the old batch's.
function batches.is_sealed(name, origin)
  local batch = call('HMGET', BATCH .. name, 'callback', 'closed', 'reopened_by')
  return batch[1] or batch[2] or batch[3] and use('entry_id').before(origin, batch[3])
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

-- Deletes a batch that is over. A member that was deleted from outside must not keep the callback waiting for
-- ever, so it also checks some. Gives true if it found one.
function batches.prune(name)
  local members, has_found = call('SRANDMEMBER', MEMBERS .. name, 5), false
  call('ZADD', INDEX, context.now + RECHECK, name)
  if not members[1] then
    call('DEL', BATCH .. name)
    call('ZREM', INDEX, name)
  end
  for _, member in ipairs(members) do
    if use('entry_id').is_valid(member) and not use('find').is_unfinished(member) then
      call('ZADD', INDEX, 0, name)
      batches.leave(name, member, 'dead')
      has_found = true
    end
  end
  return has_found
end

return batches
