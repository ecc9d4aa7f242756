-- The order of the waiting jobs, on a queue with priorities. They stay in the stream, so its length and the pending
-- count mean what they always do. But the group's cursor has passed them, and the sorted set `order` has their entries
-- by rank. One that has been handed back is there too. sorting.lua fills it.
--
-- A member whose entry is gone or running does no harm, and is dropped when its turn comes.

local context, entry_id, group = use('context'), use('entry_id'), use('group')
local call, KEY = redis.call, context.prefix .. 'order'

-- A queue goes on sorting for so long after it has last seen a priority.
local order = { KEY = KEY, MEMORY = 7 * 86400000 }

-- No entry has been idle for this long, so a claim that asks for it takes none from a worker.
local NEVER_IDLE = '9000000000000000'

-- `job` is as entry.lua describes it.
function order.priority_of(job)
  return job.stored and job.stored.priority or job.priority or 0
end

-- The lowest goes first. That is for entries which a worker only passes on, since later jobs depend on them.
function order.rank_of(job)
  if job.replaces or job.addressee or job.after_batch and not job.record then
    return 0
  end
  return 101 - order.priority_of(job)
end

function order.start_sorting()
  local queue = use('queue')
  if not queue.is_sorted then
    call('HSET', context.runtime, 'sorts_until', context.now + order.MEMORY)
    queue.is_sorted = true
    use('direct').revoke()
  end
end

-- For a job that a script has added to any queue, so that it does not wait for a worker to come across it.
function order.note_added(stream, fields)
  for i = 1, #fields, 2 do
    if fields[i] == 'ackline.priority' and tonumber(fields[i + 1]) ~= 0 then
      if stream == context.stream then
        return order.start_sorting()
      end
      call('HSETNX', stream .. ':runtime', 'sorts_until', context.now + order.MEMORY)
      return call('HDEL', stream .. ':runtime', 'direct')
    end
  end
end

function order.add(jobs)
  -- Redis is slow to turn a number into an argument, so each rank is printed once.
  local members, printed, sortable = {}, {}, entry_id.sortable
  for i = 1, #jobs do
    local rank = order.rank_of(jobs[i])
    printed[rank] = printed[rank] or tostring(rank)
    members[2 * i - 1], members[2 * i] = printed[rank], sortable(jobs[i].entry)
  end
  if members[1] then
    call('ZADD', KEY, unpack(members))
    context.exists.order = true
  end
end

function order.remove(entries)
  local members = {}
  for i, entry in ipairs(entries) do
    members[i] = entry_id.sortable(entry)
  end
  call('ZREM', KEY, unpack(members))
end

-- An entry's rank, if it is there.
function order.rank(entry)
  return context.has_key('order') and tonumber(call('ZSCORE', KEY, entry_id.sortable(entry)))
end

-- Leaves an entry alone that is not there, or is further ahead.
function order.move_up(entry, rank)
  call('ZADD', KEY, 'XX', 'LT', rank, entry_id.sortable(entry))
end

-- For an entry that has been handed back.
function order.put_back(entry)
  local job = not entry_id.before(call('HGET', context.runtime, 'sorted') or '0-0', entry) and use('entry').read(entry)
  if job then
    use('stored').load({ job }, context.stream)
    order.add({ job })
  end
end

-- The entries from one position to another, and their members.
function order.range(first, last)
  local entries, members, unsorted = {}, call('ZRANGE', KEY, first, last), entry_id.unsorted
  for i = 1, #members do
    entries[i] = unsorted(members[i])
  end
  return entries, members
end

-- When the entry that has waited longest was added, or infinity.
function order.oldest()
  local oldest, from = math.huge, '-inf'
  while true do
    local first = call('ZRANGE', KEY, from, '+inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')
    if not first[1] then
      return oldest
    end
    oldest, from = math.min(oldest, entry_id.time(entry_id.unsorted(first[1]))), '(' .. first[2]
  end
end

-- The options are appended to `entries`.
local function claim(consumer, idle, deliveries, entries)
  local size = #entries
  entries[size + 1], entries[size + 2], entries[size + 3] = 'RETRYCOUNT', deliveries, 'FORCE'
  return call('XCLAIM', context.stream, context.group, consumer, idle, unpack(entries))
end

-- Gives a worker these entries, as {entry, fields}, and with their delivery count if they have been handed back.
function order.claim(consumer, entries)
  local new = claim(consumer, NEVER_IDLE, '1', { unpack(entries) })
  if #new == #entries then
    return new
  end
  local all, at = {}, 1
  for _, entry in ipairs(entries) do
    local row = (not new[at] or new[at][1] ~= entry) and (group.row(entry) or {})
    if not row then
      all[#all + 1], at = new[at], at + 1
    elseif row[2] == group.RETURNED then
      local found = claim(consumer, '0', row[4], { entry })[1]
      all[#all + 1] = found and { found[1], found[2], row[4] }
      context.count('destroyed', found and 0 or 1)
    end
  end
  return all
end

return order
