-- Dead jobs. An entry of the stream `dead` holds _id, _origin, _outcome and _record, and then the
-- producer's fields. The sorted set `dead:ids` finds entries by job id.

local DEAD = key('dead')
local DEAD_HEADER = 8
-- A command takes only about 8,000 values from Lua, so longer entries are packed into one field.
local MAX_UNPACKED = 4000

local function bury(job, outcome, record)
  local fields = { '_id', job.id, '_origin', job.origin, '_outcome', outcome, '_record', record }
  if #job.fields > MAX_UNPACKED then
    append(fields, '_packed')
    append(fields, cmsgpack.pack(with_given_fields({}, job)))
  else
    with_given_fields(fields, job)
  end
  local entry = call('XADD', DEAD, '*', unpack(fields))
  call('ZADD', key('dead:ids'), 0, job.id .. '\n' .. entry)
end

-- The entries of the dead jobs with this id, newest first.
local function dead_with_id(id, most)
  local found = {}
  local from, to = '(' .. id .. '\11', '[' .. id .. '\n'
  local members = call('ZRANGE', key('dead:ids'), from, to, 'BYLEX', 'REV', 'LIMIT', 0, most)
  for _, member in ipairs(members) do
    local entry = string.sub(member, #id + 2)
    append(found, call('XRANGE', DEAD, entry, entry)[1])
  end
  return found
end

local function forget_dead(dead)
  call('XDEL', DEAD, dead[1])
  call('ZREM', key('dead:ids'), dead[2][2] .. '\n' .. dead[1])
end

-- Calls `visit` on the dead jobs from `from` to `to`, oldest first, within a bound on their number
-- and size. Gives the entry to go on after, or false at the end.
local function walk_dead(from, to, visit)
  local bytes = 0
  for _ = 1, 50 do
    local page = call('XRANGE', DEAD, from, to, 'COUNT', 4)
    for _, dead in ipairs(page) do
      for _, value in ipairs(dead[2]) do
        bytes = bytes + #value
      end
      visit(dead)
      from = '(' .. dead[1]
    end
    if #page < 4 then
      return false
    end
    if bytes > 16000000 then
      break
    end
  end
  return from
end
