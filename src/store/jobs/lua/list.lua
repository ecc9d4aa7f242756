-- Lists some of the jobs in one state. It looks at a bounded number, so it may find none and
-- still have more to look at.
--
-- Inputs  state, or none for all jobs with a result; most; after (a cursor); having; cut, the bytes to give of
--         each field; with_groups; group, up_to and oldest_first, for dead jobs
-- Reply   {rows, how many jobs it looked at, the cursor to go on after}. A row is {cursor, id, origin,
--         the producer's fields, record, outcome, due, worker, the group of its error}.

local context, entry, group, walk = use('context'), use('entry'), use('group'), use('walk')
local call, input, STREAM, PREFIX = redis.call, context.input, context.stream, context.prefix

local JOBS = 200
local rows, looked_at, is_spent = {}, 0, walk.allowance(JOBS)
local position, NOTHING = use('position'), {}

-- Gives true when it is time to stop.
local function look(values, row)
  looked_at, rows[#rows + 1] = looked_at + 1, row or nil
  return is_spent(values) or #rows >= input.most
end

local function fields_from(fields, first)
  local given, cut = {}, input.cut
  for i = first, #fields do
    given[#given + 1] = cut and #fields[i] > cut and string.sub(fields[i], 1, cut) or fields[i]
  end
  return given
end

-- A job that has only snoozed is in no group.
local function group_of(record)
  local history = use('record').read(record).history or NOTHING
  local last = history[#history]
  return last and last.kind ~= 'snoozed' and use('dead').group_of(last.error)
end

local function row_of(cursor, job, outcome, due, worker)
  return walk.is_wanted(job) and { cursor, job.id, job.origin, fields_from(job.fields, entry.first_given(job)),
    job.record or false, outcome or false, due or false, worker or false,
    job.group or input.with_groups and group_of(job.record) or false }
end

local function look_at(job, cursor, ...)
  return look(job and job.fields or NOTHING, job and row_of(cursor, job, ...))
end

local function pending(is_listed)
  local page = group.try('XPENDING', STREAM, context.group, input.after and '(' .. input.after or '-', '+', JOBS)
  for _, row in ipairs(page or NOTHING) do
    local job = is_listed(row[2]) and entry.read(row[1])
    if look_at(job, row[1], nil, nil, input.state == 'running' and row[2]) then
      return row[1]
    end
  end
  return false
end

local function unread()
  local read = group.last_read()
  local from = input.after and use('entry_id').before(read, input.after) and input.after or read
  return walk.stream(STREAM, false, '(' .. from, '+', function(found)
    return look_at(entry.describe(found[1], found[2]), found[1])
  end)
end

-- Suspects go first. The cursor of the others is their rank and their entry.
local function sorted()
  local order, entry_id = use('order'), use('entry_id')
  local rank, after = string.match(input.after or '', '^(.*)_(.*)$')
  local suspect = not rank and pending(function(owner) return owner == group.SUSPECTS end)
  if suspect then
    return suspect
  end
  local at = rank and position(order.KEY, rank, entry_id.sortable(after)) or 0
  repeat
    local page = order.range(at, at + 49)
    for _, id in ipairs(page) do
      local cursor = order.rank(id) .. '_' .. id
      if look_at(not group.is_running(id) and entry.read(id), cursor) then
        return cursor
      end
    end
    at = at + 50
  until #page < 50
  return false
end

local function waiting()
  if use('queue').is_sorted and call('HEXISTS', context.runtime, 'sorted') == 1 then
    return sorted()
  end
  input.after = input.after and string.match(input.after, '[^_]*$')
  return pending(group.is_waiting_room) or unread()
end

local function parked()
  local set, score, member = PREFIX .. 'in:' .. input.state, string.match(input.after or '', '^(.*)_(.*)$')
  local rank = score and position(set, score, member) or 0
  repeat
    local page = call('ZRANGE', set, rank, rank + 49, 'WITHSCORES')
    for i = 1, #page, 2 do
      local cursor = page[i + 1] .. '_' .. page[i]
      if look_at(use('find').unfinished(page[i]), cursor, nil, input.state ~= 'held' and tonumber(page[i + 1])) then
        return cursor
      end
    end
    rank = rank + 50
  until #page < 100
  return false
end

local function dead()
  return walk.dead(input.group, not input.oldest_first, input.after, input.up_to, function(found)
    local job = use('dead').describe(found)
    job.record, job.group = found[2][8], found[2][10]
    return look_at(job, found[1], found[2][6])
  end)
end

-- Latest expiry first, and for the caller to filter. The cursor is a member's score, its first line, and how
-- many of its names are done.
local function ended()
  local expiries, archive = use('expiries'), use('archive')
  local score, member, done = string.match(input.after or '', '^(.*)_(.*)_(.*)$')
  local after = score and position(expiries.KEY, score, member) or expiries.count_up_to('results')
  for rank = after - 1, 0, -1 do
    local batch = call('ZRANGE', expiries.KEY, rank, rank, 'WITHSCORES')
    local expiry = expiries.time_of(batch[2])
    if expiry < context.now then
      break
    end
    local names, head = expiries.lines_of(batch[1])
    for i = #names - (head == member and done or 0), 1, -1 do
      local cursor, result = table.concat({ batch[2], head, #names - i + 1 }, '_'), use('results').PREFIX .. names[i]
      local outcome = expiries.is_same(result, expiry) and call('GET', result)
      local log, kept = '', NOTHING
      if outcome and expiries.is_same(archive.PREFIX .. names[i], expiry) then
        log, kept = cmsgpack.unpack(call('GET', archive.PREFIX .. names[i]))
      end
      if look({ outcome or '', log, unpack(kept) }, outcome and { cursor, names[i], false, fields_from(kept, 5),
        kept[4] or false, outcome, false, false, false }) then
        return cursor
      end
    end
  end
  return false
end

local WALKS = {
  waiting = waiting,
  running = function() return pending(function(owner) return not group.is_waiting_room(owner) end) end,
  scheduled = parked,
  retrying = parked,
  suspended = parked,
  held = parked,
  dead = dead,
}
local cursor = (WALKS[input.state or ''] or ended)()
return { rows, looked_at, cursor }
