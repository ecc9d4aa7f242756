-- Reads the few fields that Redis acts on. Checking an entry is the worker's job (job/entry/parsing.rs).

local context, entry_id, label = use('context'), use('entry_id'), use('label')
local call, is_label, is_reserved = redis.call, label.is_valid, entry_id.is_reserved

local entry = {}

-- The commonest names are listed too, which spares them the change of case.
local ROLES = {
  id = 'id', key = 'key', reply_to = 'reply_to', batch = 'batch', after_batch = 'after_batch',
  expires_in = 'expires_in', ['ackline.parent'] = 'parent', type = 'type', payload = false,
  delay = false, run_at = false, ['ackline.debounce'] = 'debounce', ['ackline.replace'] = 'replace',
  ['ackline.job'] = 'addressee', ['ackline.priority'] = 'priority',
}

local IS_FREE_TEXT = { type = true, expires_in = true, priority = true }

-- It takes all that job/priority.rs does.
local function read_priority(text)
  local number = #text < 32 and tonumber(text)
  return number and number ~= 0 and number >= -100 and number <= 100 and math.floor(number) or false
end

-- Turns an entry into a job, which is a table of:
--   entry, fields      as given. `entry` is nil for a job that is outside the stream.
--   origin             the entry that the producer added
--   record             JSON of what the job has been through, if Ackline added this entry
--   id                 the id that the producer chose, or else the origin
--   key, reply_to, batch, after_batch, parent   those fields, if present and valid
--   addressee          the id that it is for, if it is a signal
--   priority           its field as a number, unless that is 0 or not valid
--   type, expires_in   those fields, if present
--   stored             its stored state (stored.lua), once that has been read
--   replaces           it is a new entry that takes the place of a waiting job with its id
function entry.describe(id, fields)
  local job, first = { entry = id, fields = fields, origin = id, id = nil, key = nil }, 1
  if fields[1] == '_origin' and fields[3] == '_record' then
    local own = id and use('stored').get(fields[2])
    -- A producer's copy of such an entry is not the job that it names.
    if not id or own and own.entry == id then
      job.origin, job.record, job.stored, first = fields[2], fields[4], own, 5
    end
  end
  for i = first, #fields, 2 do
    local name = fields[i]
    local role = ROLES[name]
    if role == nil and #name <= 16 then
      role = ROLES[string.lower(name)]
    end
    if role and job[role] == nil and fields[i + 1] ~= '' then
      job[role] = (IS_FREE_TEXT[role] or is_label(fields[i + 1])) and fields[i + 1]
    end
  end
  if job.priority then
    job.priority = read_priority(job.priority)
  end
  -- A signal's id is unique only for its workflow and name.
  if not job.id or job.addressee or is_reserved(job.id) then
    job.id = job.origin
  elseif (job.debounce or job.replace) and not job.record then
    job.replaces = job.debounce or job.replace == '1' or string.lower(job.replace) == 'true'
  end
  return job
end

function entry.read(id)
  local found = call('XRANGE', context.stream, id, id)[1]
  if found then
    context.bytes = context.bytes + use('tables').total_length(found[2])
    return entry.describe(id, found[2])
  end
end

-- The index of the producer's first field.
function entry.first_given(job)
  return job.first or job.record and 5 or 1
end

-- `list`, followed by the fields that the producer wrote.
function entry.with_given_fields(list, job)
  local fields = job.fields
  for i = entry.first_given(job), #fields do
    list[#list + 1] = fields[i]
  end
  return list
end

-- The fields with which a job is parked or added again. Its `new_record` takes the place of its record.
function entry.fields_to_keep(job)
  if job.record and not job.new_record then
    return job.fields
  end
  local record = job.new_record or use('record').EMPTY
  -- A table that is made at its full size is much faster, but only so many values can be unpacked.
  if #job.fields <= 200 then
    return { '_origin', job.origin, '_record', record, unpack(job.fields, entry.first_given(job)) }
  end
  return entry.with_given_fields({ '_origin', job.origin, '_record', record }, job)
end

-- The producer's first value under a reserved name that is not empty.
function entry.field(job, name)
  local fields = job.fields
  for i = entry.first_given(job), #fields, 2 do
    if #fields[i] == #name and string.lower(fields[i]) == name and fields[i + 1] ~= '' then
      return fields[i + 1]
    end
  end
  return false
end

return entry
