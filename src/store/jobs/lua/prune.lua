-- Deletes what has outlived its retention, and keeps the queue's records.
--
-- Inputs  keep and for_worker (modules/retention.lua); memory_full
-- Reply   {1 if there is more to do, 1 if there are keys to rebalance, the queue's totals}, or nil
--         if the queue has been deleted

local context, group, place, walk = use('context'), use('group'), use('place'), use('walk')
local call, PREFIX, NOW = redis.call, context.prefix, context.now

local PAGE = 500

if use('tombstone').is_deleted() then
  return nil
end
use('retention').save()
local more = use('eviction').run(0)

local function due_in(name, before)
  local members = call('ZRANGE', PREFIX .. name, '-inf', '(' .. before, 'BYSCORE', 'LIMIT', 0, PAGE)
  more = more or #members == PAGE
  return members
end

local function prune_dead()
  local dead, is_spent = use('dead'), walk.allowance(200)
  local cursor = walk.stream(dead.STREAM, false, '-', math.max(NOW - use('retention').dead_ttl, 0), function(entry)
    dead.forget(entry)
    context.count('dead_pruned')
    return is_spent(entry[2])
  end)
  more = more or cursor
end

local function prune_outputs()
  local expired = due_in('outputs', NOW)
  if expired[1] then
    call('ZREM', PREFIX .. 'outputs', unpack(expired))
  end
  more = context.input.memory_full and use('outputs').make_room(0) or more
end

local function prune_endings(admitted_up_to)
  local ids = due_in('ended:until', admitted_up_to)
  if ids[1] then
    call('HDEL', PREFIX .. 'ended', unpack(ids))
    call('ZREM', PREFIX .. 'ended:until', unpack(ids))
  end
end

local function prune_batch(name)
  local members = call('SRANDMEMBER', PREFIX .. 'members:' .. name, 5)
  if not members[1] then
    call('DEL', PREFIX .. 'batch:' .. name)
    call('ZREM', PREFIX .. 'batches', name)
  end
  -- A member that was deleted from outside must not keep the callback waiting for ever.
  for _, origin in ipairs(members) do
    if not place.is_unfinished(origin) then
      call('ZADD', PREFIX .. 'batches', 0, name)
      use('batches').leave(name, origin, 'dead')
      more = true
    end
  end
end

local function prune_marks(position, is_end)
  local marks = call('HRANDFIELD', PREFIX .. 'marks', 100, 'WITHVALUES')
  for i = 1, #marks, 2 do
    if is_end or not use('entry_id').before(position, marks[i + 1]) then
      call('HDEL', PREFIX .. 'marks', marks[i])
    end
  end
end

-- These are needed until every entry from their time has been admitted.
local function prune_admission_records()
  local position, is_end = use('admission').position()
  local admitted_up_to = is_end and NOW or math.min(NOW, use('entry_id').time(position))
  prune_endings(admitted_up_to)
  for _, name in ipairs(due_in('batches', admitted_up_to)) do
    call('ZADD', PREFIX .. 'batches', NOW + use('batches').RECHECK, name)
    use('isolate').try(prune_batch, name)
  end
  prune_marks(position, is_end)
end

local function prune_replaced()
  if context.has_key('replaced') then
    local oldest = group.pending('-', '+', 1)[1]
    local ids = due_in('replaced', oldest and use('entry_id').time(oldest[1]) or NOW)
    if ids[1] then
      call('ZREM', PREFIX .. 'replaced', unpack(ids))
    end
  end
end

local function prune_waiters()
  for _, id in ipairs(due_in('waited', NOW)) do
    local origin = call('HGET', PREFIX .. 'ids', id) or use('entry_id').is_valid(id) and id
    if origin and place.is_unfinished(origin) then
      call('ZADD', PREFIX .. 'waited', NOW + use('replies').MIN_TTL, id)
    else
      call('DEL', PREFIX .. 'waiters:' .. id)
      call('ZREM', PREFIX .. 'waited', id)
    end
  end
end

local function prune_workers()
  for _, name in ipairs(due_in('workers', NOW)) do
    call('ZREM', PREFIX .. 'workers', name)
    call('HDEL', PREFIX .. 'state', 'epoch:' .. name, 'lease:' .. name, 'worker:' .. name)
    use('wake').leave_line(name)
  end
  for _, fields in ipairs(group.try('XINFO', 'CONSUMERS', context.stream, context.group) or {}) do
    local consumer = use('tables').to_map(fields)
    -- Deleting a consumer drops its pending entries for good.
    if consumer.pending == 0 and not call('ZSCORE', PREFIX .. 'workers', consumer.name) then
      call('XGROUP', 'DELCONSUMER', context.stream, context.group, consumer.name)
      use('wake').leave_line(consumer.name)
    end
  end
end

-- A job that is deleted from outside leaves its index entries behind. A few are checked each time.
local function sweep(name, is_needed, remove)
  local sample = call('HRANDFIELD', PREFIX .. name, 10, 'WITHVALUES')
  for i = 1, #sample, 2 do
    if not is_needed(sample[i], sample[i + 1]) then
      if remove then
        remove(sample[i])
      else
        call('HDEL', PREFIX .. name, sample[i])
      end
      more = true
    end
  end
end

local function may_run_again(origin)
  return use('dead').entry_of(origin) or place.is_unfinished(origin)
end

prune_dead()
prune_outputs()
if context.has_key('archive') then
  more = use('archive').trim(not context.input.memory_full and use('retention').max_history or 0) or more
end
if call('EXISTS', PREFIX .. 'ended', PREFIX .. 'batches', PREFIX .. 'marks') > 0 then
  prune_admission_records()
end
if context.has_key('lines') then
  more = use('key_line').forget_emptied(20) or more
end
if call('EXISTS', PREFIX .. 'controls', PREFIX .. 'lines') == 0 and use('state').keys_throttled_until <= NOW then
  call('HDEL', PREFIX .. 'state', 'controls', 'keys_throttled_until')
end
if not use('state').throttled_handlers then
  call('HDEL', PREFIX .. 'state', 'throttled_handlers')
end
prune_replaced()
prune_waiters()
prune_workers()
sweep('cancels', place.is_unfinished)
sweep('moved', place.is_unfinished)
sweep('ids', function(_, origin) return place.is_unfinished(origin) end)
sweep('notes', function(field) return may_run_again(string.match(field, '[^:]*$')) end)
sweep('logs', may_run_again)
sweep('journals', may_run_again, function(origin) use('workflow').discard({ origin }) end)
sweep('suspects', group.row)
use('trimming').notice()
local totals = call('HGETALL', PREFIX .. 'stats')
use('history').take_sample(use('tables').to_map(totals))
return { more and 1 or 0, context.has_key('keys') and 1 or 0, totals }
