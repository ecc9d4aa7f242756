-- Moves new entries into the order of a queue with priorities (order.lua). From the hash `runtime`:
--
--   sorted          the last entry that has been looked at
--   sorts_in_order  set if the queue's keys were ordered then
--   behind_since    when it was found to have more new entries than one call can sort

local context, entry_id, group, order = use('context'), use('entry_id'), use('group'), use('order')
local call, RUNTIME, limits = redis.call, context.runtime, use('queue').limits

local sorting = {}

local PORTION = 1000

-- Of the entries that the group has read, those that a worker has, and suspects, stay out.
local function is_waiting(job, last_read)
  if job.is_gone then
    return false
  end
  local row = last_read and not entry_id.before(last_read, job.entry) and group.row(job.entry)
  return not row or row[2] == group.RETURNED
end

-- Workers meet a key's jobs by priority, so each holds its place in the key's line from now on.
local function keep_place(job)
  local key_line = use('key_line')
  if not key_line.has(job.key, key_line.SLOT, job.origin) then
    use('key_limit').keep_place(job)
  end
end

-- The group's cursor moves last, so a failure before that loses no job.
local function sort(jobs, after, last)
  local last_read, waiting, has_priority = group.last_read(), {}, limits.priorities
  local overlap = entry_id.before(after, last_read) and last_read
  if context.has_key('jobs') then
    use('stored').load(jobs, context.stream)
  end
  for _, job in ipairs(jobs) do
    if is_waiting(job, overlap) then
      waiting[#waiting + 1], has_priority = job, has_priority or job.priority
      if limits.ordered and job.key then
        use('isolate').try(keep_place, job)
      end
    end
  end
  order.add(waiting)
  if has_priority or after == '0-0' then
    call('HSET', RUNTIME, 'sorts_until', context.now + order.MEMORY)
  end
  if entry_id.before(last_read, last) then
    call('XGROUP', 'SETID', context.stream, context.group, last)
  end
  call('HSET', RUNTIME, 'sorted', last, 'sorts_in_order', limits.ordered and '1' or '')
end

-- Sorts a portion. Gives whether jobs may be taken now, and the last entry if there are no more. No job is taken
-- until all that were there when it fell behind are sorted, so that it is the most urgent of them.
function sorting.catch_up()
  -- It makes the group, if that is missing.
  group.pending('-', '+', 1)
  local after, was_ordered, behind_since = unpack(call('HMGET', RUNTIME, 'sorted', 'sorts_in_order', 'behind_since'))
  after = (was_ordered == '1' or not limits.ordered) and after or '0-0'
  local walk, describe, jobs = use('walk'), use('entry').describe, {}
  local is_spent = walk.allowance(PORTION)
  local stopped_at = walk.stream(context.stream, false, '(' .. after, '+', function(found)
    jobs[#jobs + 1] = describe(found[1], found[2])
    return is_spent(found[2])
  end)
  -- A job that ends as it is admitted loses its `entry`.
  local last = jobs[1] and jobs[#jobs].entry or after
  if jobs[1] and not use('admission').admit(jobs) then
    return false
  elseif jobs[1] then
    sort(jobs, after, last)
  end
  if stopped_at and entry_id.time(stopped_at) <= (tonumber(behind_since) or math.huge) then
    call('HSETNX', RUNTIME, 'behind_since', math.max(context.now, entry_id.time(stopped_at)))
    return false
  elseif behind_since then
    call('HDEL', RUNTIME, 'behind_since')
  end
  return true, not stopped_at and last
end

-- A queue that has long seen no priority goes back to the cheaper way, once it has no job.
function sorting.stop_if_unused()
  if (tonumber(call('HGET', RUNTIME, 'sorts_until')) or math.huge) < context.now and call('XLEN', context.stream) == 0
    and not context.has_key('bodies') then
    call('HDEL', RUNTIME, 'sorts_until', 'sorted', 'sorts_in_order', 'behind_since')
    call('DEL', order.KEY)
  end
end

return sorting
