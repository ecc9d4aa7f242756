-- Says where a job is.
--
-- Inputs  id; preview, to get no more than so many bytes of the producer's fields
-- Reply   {place, entry or origin, fields, outcome, due, worker, deliveries, progress, sizes, log}, where
--         place is 'scheduled', 'suspended', 'held', 'waiting', 'running', 'ended', 'dead' or 'unknown', and
--         sizes has the index and the whole length of each value that was cut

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

local function reply(place, id, job, about)
  local log = about.log or job.origin and call('HGET', use('logs').KEY, job.origin)
  return { place, id, fields_of(job), about.outcome or false, about.due or false, about.worker or false,
    about.deliveries or 0, about.progress or false, sizes, log or false }
end

local job = use('place').find(input.id)
if not job then
  local outcome, dead = call('GET', use('results').PREFIX .. input.id), use('dead').with_id(input.id)
  if dead and (not outcome or outcome == dead[2][6]) then
    return reply('dead', dead[1], use('dead').describe(dead), {})
  end
  outcome = outcome or use('ids').last_outcome(input.id)
  local log, fields = use('archive').read(input.id)
  local kept = { fields = fields or {}, first = 5 }
  return reply(outcome and 'ended' or 'unknown', '0-0', kept, { outcome = outcome, log = log })
end

if not job.entry then
  local wake_at = tonumber(call('ZSCORE', PREFIX .. 'suspended', job.origin))
  if wake_at then
    return reply('suspended', job.origin, job, { due = wake_at })
  end
  local due = tonumber(call('ZSCORE', PREFIX .. 'scheduled', job.origin))
  return reply(due and 'scheduled' or 'held', job.origin, job, { due = due })
end

local row = use('group').row(job.entry)
if row and not use('group').is_waiting_room(row[2]) then
  local progress = call('HGET', PREFIX .. 'notes', 'progress:' .. job.origin)
  return reply('running', job.entry, job, { worker = row[2], deliveries = row[4], progress = progress })
end
return reply('waiting', job.entry, job, { deliveries = row and row[4] })
