-- Dead jobs. An entry of the stream `dead` holds _id, _origin, _outcome, _record and _group, and then
-- the producer's fields.
--
--   dead:groups     sorted set of the groups of like errors, by their size
--   dead:by_group   sorted set that finds entries by group

local context = use('context')
local call, DEAD = redis.call, context.prefix .. 'dead'

local dead = { STREAM = DEAD, HEADER = 10 }

-- A command takes only about 8,000 values from Lua, so longer entries are packed into one field.
local MAX_UNPACKED = 4000

local function both_ends(text, size)
  return #text > 2 * size and string.sub(text, 1, size) .. string.sub(text, -size) or text
end

-- Errors are alike if they differ only in ids, addresses and numbers other than a status. What follows an
-- empty line is a trace, and does not count.
function dead.group_of(text)
  text = both_ends(string.sub(text, 1, (string.find(text, '\n\n', 1, true) or 0) - 1), 300)
  local status = string.match(text, 'HTTP (%d+)') or string.match(text, 'status (%d+)') or ''
  text = string.gsub(text, '%f[%x]%x+%-%x+%-%x+%-%x+%-%x+', '#')
  text = string.gsub(text, '%f[%w._+-][%w._+-]+@[%w.-]+', '#')
  text = string.gsub(text, '%f[%w]%a*%d%w*', '#')
  return string.sub(redis.sha1hex(status .. both_ends(text, 100)), 1, 12)
end

-- Padded, so that members sort as their entries do.
function dead.group_member(group, entry)
  local time, sequence = string.match(entry, '^(%d+)%-(%d+)$')
  return string.format('%s%014d-%010d', group, time, sequence)
end

-- The first step of a job's death (endings.lua).
function dead.bury(job, outcome, record)
  local group, with_given_fields = dead.group_of(tostring(cjson.decode(outcome).error)), use('entry').with_given_fields
  local fields = { '_id', job.id, '_origin', job.origin, '_outcome', outcome, '_record', record, '_group', group }
  if #job.fields > MAX_UNPACKED then
    fields[#fields + 1] = '_packed'
    fields[#fields + 1] = cmsgpack.pack(with_given_fields({}, job))
  else
    with_given_fields(fields, job)
  end
  job.dead_entry = call('XADD', DEAD, '*', unpack(fields))
  call('ZADD', DEAD .. ':by_group', 0, dead.group_member(group, job.dead_entry))
  call('ZINCRBY', DEAD .. ':groups', 1, group)
  use('stored').load({ job }, context.stream)
  if job.id ~= job.origin or job.refused_id then
    use('ids').note_death(job)
  end
end

-- The entry of the dead job with this origin, or of the last one with this id.
function dead.find(name)
  local origin = use('id_index').last(name, 'dead') or name
  local own = use('stored').get(origin)
  return own and own.state == 'dead' and call('XRANGE', DEAD, own.entry, own.entry)[1]
end

-- Whether an outcome is this entry's. Only an output can hold JSON that cjson refuses, and a dead job has none.
function dead.has_outcome(entry, outcome)
  local is_read, own = pcall(cjson.decode, outcome)
  return is_read and own.state == 'dead' and (own.entry_id or entry[2][4]) == entry[2][4]
end

-- A dead entry as a job, as far as listing it needs.
function dead.describe(entry)
  local fields = entry[2]
  return { id = fields[2], origin = fields[4], fields = fields, first = dead.HEADER + 1 }
end

-- A dead entry as a whole job, with the id that its producer gave it.
function dead.revive(entry)
  local header = dead.describe(entry)
  local job = use('entry').describe(nil, use('entry').with_given_fields({ '_origin', header.origin, '_record',
    entry[2][8] }, header))
  job.stored = use('stored').get(job.origin) or { state = 'dead', entry = entry[1] }
  return job
end

-- For a job that is about to leave the dead ones.
function dead.unindex(entry, job)
  local group = entry[2][10]
  use('id_index').remove(job.id, entry[2][2] == job.id and 'dead' or 'conflict', job.origin)
  if call('ZREM', DEAD .. ':by_group', dead.group_member(group, entry[1])) == 1
    and tonumber(call('ZINCRBY', DEAD .. ':groups', -1, group)) <= 0 then
    call('ZREM', DEAD .. ':groups', group)
  end
end

function dead.purge(entry)
  local job = dead.revive(entry)
  if job.parent then
    use('reports').send('deleted', { job.parent }, { job.origin }, { entry[2][6] })
  end
  if job.key and context.has_key('lines') then
    use('key_limit').release({ job.key }, { job.origin })
  end
  if context.has_key('notes') then
    call('HDEL', context.prefix .. 'notes', job.origin, 'checkpoint:' .. job.origin)
  end
  if job.stored.has_journal or job.stored.has_inbox then
    use('retiring').begin(job.origin, job.stored)
  end
  dead.unindex(entry, job)
  use('transition')({ job }, 'ended')
end

return dead
