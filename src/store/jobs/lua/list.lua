-- Lists some of the jobs in one state. It looks at a bounded number, so it may find none and
-- still have more to look at.
--
-- Inputs  state, or none for all jobs with a result; most; after (a cursor); having; group and up_to,
--         for dead jobs
-- Reply   {rows, how many jobs it looked at, the cursor to go on after}. A row is {cursor, id, origin,
--         type, key, record, outcome, due, worker}.

local context, entry, group, walk = use('context'), use('entry'), use('group'), use('walk')
local call, input, STREAM, PREFIX = redis.call, context.input, context.stream, context.prefix

local rows, looked_at, is_spent = {}, 0, walk.allowance(1000)
local NOTHING = {}

-- Gives true when it is time to stop.
local function look(values, row)
  looked_at, rows[#rows + 1] = looked_at + 1, row or nil
  return is_spent(values) or #rows >= input.most
end

local function row_of(cursor, job, outcome, due, worker)
  if not walk.is_wanted(job) then
    return false
  end
  local function label(name)
    local value = entry.field(job, name)
    return value and string.sub(value, 1, 256)
  end
  return { cursor, job.id, job.origin, label('type'), label('key'),
    job.record or false, outcome or false, due or false, worker or false }
end

local function look_at(job, cursor, ...)
  return look(job and job.fields or NOTHING, job and row_of(cursor, job, ...))
end

local function pending(waiting)
  local page = group.try('XPENDING', STREAM, context.group, input.after and '(' .. input.after or '-', '+', 1000)
  for _, row in ipairs(page or NOTHING) do
    local job = group.is_waiting_room(row[2]) == waiting and entry.read(row[1])
    if look_at(job, row[1], nil, nil, not waiting and row[2]) then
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

-- How many members of a sorted set are at or before a cursor, whether its member is still there or not.
local function rank_of(set, score, member)
  local low, high = call('ZCOUNT', set, '-inf', '(' .. score), call('ZCOUNT', set, '-inf', score)
  while low < high do
    local middle = math.floor((low + high) / 2)
    if string.match(call('ZRANGE', set, middle, middle)[1], '^[^\n]*') <= member then
      low = middle + 1
    else
      high = middle
    end
  end
  return low
end

local function timed()
  local set, score, member = PREFIX .. input.state, string.match(input.after or '', '^(.*)_(.*)$')
  local rank = score and rank_of(set, score, member) or 0
  repeat
    local page = call('ZRANGE', set, rank, rank + 49, 'WITHSCORES')
    for i = 1, #page, 2 do
      local is_other = input.state == 'scheduled' and call('ZSCORE', PREFIX .. 'retrying', page[i])
      local cursor = page[i + 1] .. '_' .. page[i]
      if look_at(not is_other and use('place').read_parked(page[i]), cursor, nil, tonumber(page[i + 1])) then
        return cursor
      end
    end
    rank = rank + 50
  until #page < 100
  return false
end

-- Held jobs have no order. The cursor is HSCAN's, and the last origin that was taken from that page.
local function held()
  local scan, after = string.match(input.after or '0_', '^(.*)_(.*)$')
  local suspended = call('ZCARD', PREFIX .. 'suspended')
  while call('HLEN', PREFIX .. 'parked') > call('ZCARD', PREFIX .. 'scheduled') + suspended do
    local page = call('HSCAN', PREFIX .. 'parked', scan, 'COUNT', walk.PAGE)
    local packed, origins = use('tables').to_map(page[2]), {}
    for origin in pairs(packed) do
      origins[#origins + 1] = origin > after and origin or nil
    end
    table.sort(origins)
    for _, origin in ipairs(origins) do
      local cursor = scan .. '_' .. origin
      local job = not call('ZSCORE', PREFIX .. 'scheduled', origin)
        and not call('ZSCORE', PREFIX .. 'suspended', origin) and entry.describe(nil, cmsgpack.unpack(packed[origin]))
      if look({ packed[origin] }, job and row_of(cursor, job)) then
        return cursor
      end
    end
    scan, after = page[1], ''
    if scan == '0' then
      break
    end
  end
  return false
end

local function dead()
  return walk.dead(input.group, true, input.after, input.up_to, function(found)
    return look_at(use('dead').describe(found), found[1], found[2][6])
  end)
end

-- An outcome has its state, type and key before its output.
local function is_listed(outcome)
  local output_at = string.find(outcome, ',"output":', 1, true)
  local head = output_at and cjson.decode(string.sub(outcome, 1, output_at - 1) .. '}')
  for name, value in pairs(head and input.having or NOTHING) do
    head = head and head[name] == value and head
  end
  return head and (not input.state or head.state == input.state)
end

-- From the index of results, latest expiry first. The cursor is a member's score, its first line, and
-- how many of its ids are done.
local function ended()
  local score, member, done = string.match(input.after or '', '^(.*)_(.*)_(.*)$')
  for rank = (score and rank_of(PREFIX .. 'results', score, member) or call('ZCARD', PREFIX .. 'results')) - 1, 0, -1 do
    local batch = call('ZRANGE', PREFIX .. 'results', rank, rank, 'WITHSCORES')
    if tonumber(batch[2]) < context.now then
      break
    end
    local lines = use('eviction').lines_of(batch[1])
    for i = #lines - (lines[1] == member and done or 0), 2, -1 do
      local cursor = table.concat({ batch[2], lines[1], #lines - i + 1 }, '_')
      local result = use('results').PREFIX .. lines[i]
      local outcome = call('PEXPIRETIME', result) == tonumber(batch[2]) and call('GET', result) or ''
      local row = is_listed(outcome) and { cursor, lines[i], false, false, false, false, outcome, false, false }
      if look({ outcome }, row) then
        return cursor
      end
    end
  end
  return false
end

local WALKS = {
  waiting = function() return pending(true) or unread() end,
  running = function() return pending(false) end,
  scheduled = timed,
  retrying = timed,
  suspended = timed,
  held = held,
  dead = dead,
}
local cursor = (WALKS[input.state or ''] or ended)()
return { rows, looked_at, cursor }
