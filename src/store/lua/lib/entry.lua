-- Reads the few fields that Redis acts on. Checking an entry is the worker's job (job/entry.rs).

local TAIL = '[\128-\191]'
local UTF8_PRINTABLE = {
  '^[\32-\126]+',
  '^\194[\160-\191]',
  '^[\195-\223]' .. TAIL,
  '^\224[\160-\191]' .. TAIL,
  '^[\225-\236\238\239]' .. TAIL .. TAIL,
  '^\237[\128-\159]' .. TAIL,
  '^\240[\144-\191]' .. TAIL .. TAIL,
  '^[\241-\243]' .. TAIL .. TAIL .. TAIL,
  '^\244[\128-\143]' .. TAIL .. TAIL,
}

-- 1 to 256 bytes of UTF-8 without control characters, exactly as `label` in job/name.rs.
local function is_label(text)
  if #text > 256 then
    return false
  end
  if not string.find(text, '[^\32-\126]') then
    return true
  end
  local at = 1
  while at <= #text do
    local last
    for _, pattern in ipairs(UTF8_PRINTABLE) do
      last = select(2, string.find(text, pattern, at))
      if last then
        break
      end
    end
    if not last then
      return false
    end
    at = last + 1
  end
  return true
end

-- Whether Ackline wrote these fields. A producer's copy of such an entry is not the job it names.
local function has_own_fields(entry, fields)
  return fields[1] == '_origin' and fields[3] == '_record'
    and (not entry or call('HGET', key('moved'), fields[2]) == entry)
end

-- Turns an entry into a table:
--   entry, fields      as given. `entry` is nil for a job that is outside the stream.
--   origin             the entry that the producer added
--   record             JSON of what the job has been through, if Ackline added this entry
--   first              the index of the producer's first field
--   id, named          the job's id, and whether the producer chose it
--   key, reply_to, batch, after_batch   those fields, if present and valid
local function describe(entry, fields)
  local job = { entry = entry, fields = fields, origin = entry, first = 1 }
  if has_own_fields(entry, fields) then
    job.origin, job.record, job.first = fields[2], fields[4], 5
  end
  for i = job.first, #fields, 2 do
    local role = role_of(fields[i])
    if role and job[role] == nil and fields[i + 1] ~= '' then
      job[role] = is_label(fields[i + 1]) and fields[i + 1]
    end
  end
  job.named = job.id and not is_full_entry_id(job.id)
  if not job.named then
    job.id = job.origin
  end
  return job
end

local function read_entry(entry)
  local found = call('XRANGE', STREAM, entry, entry)[1]
  return found and describe(entry, found[2])
end

-- `list`, followed by the fields that the producer wrote.
local function with_given_fields(list, job)
  for i = job.first, #job.fields do
    append(list, job.fields[i])
  end
  return list
end
