-- Lists some of the jobs in one state. It looks at a bounded number, so it may find none and
-- still have more to look at.
--
-- Inputs  state, most, after (a cursor); having; group and up_to, for dead jobs
-- Reply   {rows, how many jobs it looked at, the cursor to go on after}. A row is {cursor, id, origin,
--         type, key, record, outcome, due, worker}.

local rows, looked_at, is_spent = {}, 0, allowance(1000)
local NOTHING = {}

-- Gives true when it is time to stop.
local function look(values, row)
  looked_at, rows[#rows + 1] = looked_at + 1, row or nil
  return is_spent(values) or #rows >= input.most
end

local function row_of(cursor, job, outcome, due, worker)
  if not is_wanted(job.fields, job.first) then
    return false
  end
  local function label(name)
    local value = field_of(job.fields, job.first, name)
    return value and string.sub(value, 1, 256)
  end
  return { cursor, job.id, job.origin, label('type'), label('key'),
    job.record or false, outcome or false, due or false, worker or false }
end

local function look_at(job, cursor, ...)
  return look(job and job.fields or NOTHING, job and row_of(cursor, job, ...))
end

local function pending(waiting)
  local page = if_grouped('XPENDING', STREAM, GROUP, input.after and '(' .. input.after or '-', '+', 1000)
  for _, row in ipairs(page or NOTHING) do
    local job = is_waiting_room(row[2]) == waiting and read_entry(row[1])
    if look_at(job, row[1], nil, nil, not waiting and row[2]) then
      return row[1]
    end
  end
  return false
end

local function unread()
  local read = last_read()
  local from = input.after and entry_before(read, input.after) and input.after or read
  return walk_stream(STREAM, false, '(' .. from, '+', function(entry)
    return look_at(describe(entry[1], entry[2]), entry[1])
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
  local set, score, member = key(input.state), string.match(input.after or '', '^(.*)_(.*)$')
  local rank = score and rank_of(set, score, member) or 0
  repeat
    local page = call('ZRANGE', set, rank, rank + 49, 'WITHSCORES')
    for i = 1, #page, 2 do
      local is_other = input.state == 'scheduled' and call('ZSCORE', key('retrying'), page[i])
      local cursor = page[i + 1] .. '_' .. page[i]
      if look_at(not is_other and read_parked(page[i]), cursor, nil, tonumber(page[i + 1])) then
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
  while call('HLEN', key('parked')) > call('ZCARD', key('scheduled')) do
    local page = call('HSCAN', key('parked'), scan, 'COUNT', WALK_PAGE)
    local packed, origins = to_map(page[2]), {}
    for origin in pairs(packed) do
      origins[#origins + 1] = origin > after and origin or nil
    end
    table.sort(origins)
    for _, origin in ipairs(origins) do
      local cursor = scan .. '_' .. origin
      local job = not call('ZSCORE', key('scheduled'), origin) and describe(nil, cmsgpack.unpack(packed[origin]))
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
  return walk_dead(input.group, true, input.after, input.up_to, function(entry)
    local fields = entry[2]
    local job = { id = fields[2], origin = fields[4], fields = fields, first = DEAD_HEADER + 1 }
    return look_at(job, entry[1], fields[6])
  end)
end

-- From the index of results, latest expiry first. The cursor is a member's score, its first line, and
-- how many of its ids are done.
local function ended()
  local score, member, done = string.match(input.after or '', '^(.*)_(.*)_(.*)$')
  for rank = (score and rank_of(key('results'), score, member) or call('ZCARD', key('results'))) - 1, 0, -1 do
    local batch, lines = call('ZRANGE', key('results'), rank, rank, 'WITHSCORES'), {}
    if tonumber(batch[2]) < NOW then
      break
    end
    for line in string.gmatch(batch[1], '[^\n]+') do
      append(lines, line)
    end
    for i = #lines - (lines[1] == member and done or 0), 2, -1 do
      local cursor, result = table.concat({ batch[2], lines[1], #lines - i + 1 }, '_'), result_key(lines[i])
      local outcome = call('PEXPIRETIME', result) == tonumber(batch[2]) and call('GET', result) or ''
      local is_listed = string.match(outcome, ',"state":"(%a+)"') == input.state
      if look({ outcome }, is_listed and { cursor, lines[i], false, false, false, false, outcome, false, false }) then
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
  held = held,
  dead = dead,
}
local cursor = (WALKS[input.state] or ended)()
return { rows, looked_at, cursor }
