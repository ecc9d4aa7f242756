-- Going through many jobs, a bounded number at a time.

local context, tables = use('context'), use('tables')
local call = redis.call

local walk = { PAGE = 8 }

-- Gives a function that is told of each job's values, and says when this call has done enough.
function walk.allowance(jobs)
  local bytes = 0
  return function(values)
    bytes, jobs = bytes + tables.total_length(values), jobs - 1
    return jobs <= 0 or bytes > context.max_bytes / 2
  end
end

-- Visits a stream's entries until `visit` gives true. Gives that entry's id, or false at the end.
function walk.stream(stream, backwards, from, to, visit)
  -- An XREVRANGE that starts before the oldest entry makes Redis 7.0 go through the whole stream.
  local oldest = backwards and call('XRANGE', stream, '-', from, 'COUNT', 1)[1]
  if backwards and not oldest then
    return false
  end
  -- The first may be large enough to end the call.
  local size = 1
  while true do
    local page = backwards and call('XREVRANGE', stream, from, to, 'COUNT', size)
      or call('XRANGE', stream, from, to, 'COUNT', size)
    for _, entry in ipairs(page) do
      if visit(entry) then
        return entry[1]
      end
    end
    if #page < size or oldest and page[size][1] == oldest[1] then
      return false
    end
    from, size = '(' .. page[size][1], walk.PAGE
  end
end

local function walk_group(group, backwards, after, up_to, visit)
  local dead = use('dead')
  local index = dead.STREAM .. ':by_group'
  local low, high = '[' .. group, up_to and '[' .. dead.group_member(group, up_to) or '(' .. group .. '~'
  local from = after and '(' .. dead.group_member(group, after) or backwards and high or low
  while true do
    local page = backwards and call('ZRANGE', index, from, low, 'BYLEX', 'REV', 'LIMIT', 0, 50)
      or call('ZRANGE', index, from, high, 'BYLEX', 'LIMIT', 0, 50)
    for _, member in ipairs(page) do
      local id = string.sub(member, #group + 1)
      local entry = call('XRANGE', dead.STREAM, id, id)[1]
      if entry and visit(entry) then
        return entry[1]
      end
    end
    if #page < 50 then
      return false
    end
    from = '(' .. page[50]
  end
end

-- The same for dead jobs: all of them, or one group. `group`, `after` and `up_to` may each be nil.
function walk.dead(group, backwards, after, up_to, visit)
  if group then
    return walk_group(group, backwards, after, up_to, visit)
  end
  local stream, from = use('dead').STREAM, after and '(' .. after
  if backwards then
    return walk.stream(stream, true, from or up_to or '+', '-', visit)
  end
  return walk.stream(stream, false, from or '-', up_to or '+', visit)
end

-- The input `having` maps reserved names to the values that a job must have.
function walk.is_wanted(job)
  for name, value in pairs(context.input.having) do
    if use('entry').field(job, name) ~= value then
      return false
    end
  end
  return true
end

return walk
