-- Says where a job is.
--
-- Inputs  id; preview, to get no more than so many bytes of the producer's fields
-- Reply   {place, entry or origin, fields, outcome, due, worker, deliveries, progress, sizes}, where place
--         is 'scheduled', 'held', 'waiting', 'running', 'ended', 'dead' or 'unknown', and sizes has the
--         index and the whole length of each value that was cut

local context, entry = use('context'), use('entry')
local call, input, PREFIX = redis.call, context.input, context.prefix

-- A valid job has no more.
local MAX_VALUES = 2000

local sizes = {}

local function fields_of(job)
  local fields, first = job.fields, entry.first_given(job)
  for i = #fields, input.preview and first + MAX_VALUES or math.huge, -1 do
    fields[i] = nil
  end
  -- Short fields are what makes a job what it is, so each value keeps its start.
  local share = input.preview and math.max(math.floor(input.preview / math.max((#fields - first + 1) / 2, 1)), 512)
  for i = first, share and #fields or 0 do
    if #fields[i] > share then
      sizes[#sizes + 1] = (i - first) % 2 == 1 and { (i - first - 1) / 2, #fields[i] } or nil
      fields[i] = string.sub(fields[i], 1, share)
    end
  end
  return fields
end

local job = use('place').find(input.id)
if not job then
  local outcome, dead = call('GET', use('results').PREFIX .. input.id), use('dead').with_id(input.id)
  if dead and (not outcome or outcome == dead[2][6]) then
    return { 'dead', dead[1], fields_of(use('dead').describe(dead)), false, false, false, 0, false, sizes }
  end
  outcome = outcome or use('ids').last_outcome(input.id)
  return { outcome and 'ended' or 'unknown', '0-0', {}, outcome or false, false, false, 0, false, sizes }
end

if not job.entry then
  local due = tonumber(call('ZSCORE', PREFIX .. 'scheduled', job.origin))
  return { due and 'scheduled' or 'held', job.origin, fields_of(job), false, due or false, false, 0, false, sizes }
end

local row = use('group').row(job.entry)
if row and not use('group').is_waiting_room(row[2]) then
  local progress = call('HGET', PREFIX .. 'notes', 'progress:' .. job.origin)
  return { 'running', job.entry, fields_of(job), false, false, row[2], row[4], progress, sizes }
end
return { 'waiting', job.entry, fields_of(job), false, false, false, row and row[4] or 0, false, sizes }
