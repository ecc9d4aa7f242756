-- Deletes what has outlived its retention, and keeps the queue's records.
--
-- Inputs  keep and for_worker (modules/retention.lua); memory_full
-- Reply   {1 if there is more to do, 1 if there are keys to rebalance, the queue's totals}, or nil
--         if the queue has been deleted

local context, expiries, find, queue, walk = use('context'), use('expiries'), use('find'), use('queue'), use('walk')
local call, PREFIX, NOW, keep = redis.call, context.prefix, context.now, use('retention')

local PAGE = 500

if use('tombstone').is_deleted() then
  return nil
end

local more = false

local function note(has_more)
  more = more or has_more
end

local function due_in(name, before)
  local members = call('ZRANGE', PREFIX .. name, '-inf', '(' .. before, 'BYSCORE', 'LIMIT', 0, PAGE)
  note(#members == PAGE)
  return members
end

local function prune_dead()
  local dead, is_spent = use('dead'), walk.allowance(200)
  note(walk.stream(dead.STREAM, false, '-', math.max(NOW - keep.dead_ttl, 0), function(entry)
    dead.purge(entry)
    context.count('dead_pruned')
    return is_spent(entry[2])
  end))
end

local function prune_results()
  note(use('results').trim(0))
  note(use('outputs').trim(expiries.weight_of('outputs') - keep.output_memory))
  note(use('archive').trim(expiries.weight_of('history') - keep.max_history))
  note(use('memory').give_way())
end

-- Ids and batches are needed until every entry from their time has been admitted.
local function prune_ids_and_batches()
  local time = use('admission').catch_up('+') and NOW or math.min(NOW, use('entry_id').time(queue.admitted))
  note(expiries.trim('ids', time, 0, use('ids').forget))
  for _, name in ipairs(due_in('batches', time)) do
    note(select(2, use('isolate').try(use('batches').prune, name)) == true)
  end
end

local function prune_workers()
  local roster = use('roster')
  for _, name in ipairs(due_in('workers', NOW)) do
    roster.remove(name)
  end
  for _, fields in ipairs(use('group').try('XINFO', 'CONSUMERS', context.stream, context.group) or {}) do
    local consumer = use('tables').to_map(fields)
    if consumer.pending == 0 and not call('ZSCORE', roster.KEY, consumer.name) then
      roster.delete_consumer(consumer.name)
    end
  end
end

-- A job whose entry is deleted from outside leaves its stored state, its id and its waiters behind. A few
-- are checked each time.
local function sweep()
  for _, origin in ipairs(call('HRANDFIELD', use('stored').KEY, 10)) do
    if not find.state(origin, use('backlog').has_entry) then
      use('finish').forget(origin)
      more = true
    end
  end
  for _, id in ipairs(call('HRANDFIELD', use('ids').KEY, 10)) do
    if use('claims').forget_deleted(id) then
      use('ids').save({ id })
      expiries.add('ids', use('entry_id').time(use('ids').get(id).boundary or '0'), { id })
      more = true
    end
  end
  note(context.has_key('waiters') and use('waiters').sweep())
end

-- Nothing is saved if all are the defaults, so most queues have nothing to read.
if keep.is_usual then
  call('HDEL', context.config, 'keep')
else
  call('HSET', context.config, 'keep', cjson.encode(keep))
end
prune_dead()
if context.has_key('expiries') then
  prune_results()
end
if context.has_key('job_ids') or context.has_key('batches')
  or expiries.count_up_to('ids') > expiries.count_up_to('history') then
  prune_ids_and_batches()
end
if not context.has_key('controls') and queue.keys_throttled_until <= NOW
  and call('ZCOUNT', PREFIX .. 'lines', 1, '+inf') == 0 then
  call('HDEL', context.runtime, 'controls', 'keys_throttled_until')
end
if not queue.throttled_handlers then
  call('HDEL', context.runtime, 'throttled_handlers')
end
if queue.is_sorted then
  use('sorting').stop_if_unused()
end
-- For a pause that was migrated, or set before Redis's clock stepped.
use('autoscaling').note_pause(queue.is_paused, queue.hold_until)
prune_workers()
sweep()
-- So that no parked job depends on a single timer.
if context.has_key('bodies') and use('promotion').first_due() < use('timers').NEVER then
  use('timers').bring_forward('promote:', use('promotion').first_due())
end
use('trimming').notice()
local totals = call('HGETALL', PREFIX .. 'stats')
use('history').take_sample(use('tables').to_map(totals))
return { more and 1 or 0, context.has_key('lines') and 1 or 0, totals }
