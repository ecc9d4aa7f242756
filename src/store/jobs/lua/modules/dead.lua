-- Dead jobs. An entry of the stream `dead` holds _id, _origin, _outcome, _record and _group, and then
-- the producer's fields.
--
--   dead:ids        sorted set that finds entries by job id, and by origin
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
local function group_of(outcome)
  local text = string.match(outcome, ',"error":"(.*)","attempts":') or ''
  text = both_ends(string.sub(text, 1, (string.find(text, '\\n\\n', 1, true) or 0) - 1), 300)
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

function dead.bury(job, outcome, record)
  local group, with_given_fields = group_of(outcome), use('entry').with_given_fields
  local fields = { '_id', job.id, '_origin', job.origin, '_outcome', outcome, '_record', record, '_group', group }
  if #job.fields > MAX_UNPACKED then
    fields[#fields + 1] = '_packed'
    fields[#fields + 1] = cmsgpack.pack(with_given_fields({}, job))
  else
    with_given_fields(fields, job)
  end
  local entry = call('XADD', DEAD, '*', unpack(fields))
  call('ZADD', DEAD .. ':ids', 0, job.id .. '\n' .. entry, 0, job.origin .. '\n' .. entry)
  call('ZADD', DEAD .. ':by_group', 0, dead.group_member(group, entry))
  call('ZINCRBY', DEAD .. ':groups', 1, group)
end

-- The entry id of the job with this id that died last, or of the one with this origin.
function dead.entry_of(id)
  local from, to = '(' .. id .. '\11', '[' .. id .. '\n'
  local member = call('ZRANGE', DEAD .. ':ids', from, to, 'BYLEX', 'REV', 'LIMIT', 0, 1)[1]
  return member and string.sub(member, #id + 2)
end

-- That entry itself.
function dead.with_id(id)
  local entry = dead.entry_of(id)
  return entry and call('XRANGE', DEAD, entry, entry)[1]
end

-- A dead entry as a job, as far as listing and replaying it need.
function dead.describe(entry)
  local fields = entry[2]
  return { id = fields[2], origin = fields[4], fields = fields, first = dead.HEADER + 1 }
end

local function leave_for_good(entry)
  local job = dead.describe(entry)
  local parent = use('entry').field(job, 'ackline.parent')
  if parent then
    use('reports').send('deleted', { parent }, { job.origin }, { entry[2][6] })
  end
  local key = context.has_key('keys') and use('entry').field(job, 'key')
  if key and use('label').is_valid(key) then
    use('isolate').try(use('key_limit').release, { key }, { job.origin })
  end
  if context.has_key('notes') then
    call('HDEL', context.prefix .. 'notes', 'checkpoint:' .. job.origin)
  end
  if context.has_key('journals') then
    use('workflow').discard({ job.origin })
  end
end

-- A job that `is_replayed` keeps its log, its checkpoint and its journal, and its parent goes on waiting.
function dead.forget(entry, is_replayed)
  local id, fields = entry[1], entry[2]
  local group = fields[10]
  call('XDEL', DEAD, id)
  if not is_replayed then
    if context.has_key('logs') then
      call('HDEL', use('logs').KEY, fields[4])
    end
    leave_for_good(entry)
  end
  call('ZREM', DEAD .. ':ids', fields[2] .. '\n' .. id, fields[4] .. '\n' .. id)
  if call('ZREM', DEAD .. ':by_group', dead.group_member(group, id)) == 1
    and tonumber(call('ZINCRBY', DEAD .. ':groups', -1, group)) <= 0 then
    call('ZREM', DEAD .. ':groups', group)
  end
end

return dead
