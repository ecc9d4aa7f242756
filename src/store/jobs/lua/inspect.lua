-- Says where a job is.
--
-- Inputs  id and entry (names.lua); preview, to get no more than so many bytes of the producer's fields
-- Reply   {place, entry or origin, fields, outcome, due, worker, deliveries, progress, sizes, log, priority}, where
--         place is an unfinished job's state, 'ended', 'dead' or 'unknown', and
--         sizes has the index and the whole length of each value that was cut. The priority is one that has been
--         changed.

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
    about.deliveries or 0, about.progress or false, sizes, log or false, job.stored and job.stored.priority or false }
end

local origin = use('names').origin(input.id, input.entry, use('ids').oldest)
local job = origin and use('find').unfinished(origin)
if not job then
  local outcome, name = use('names').outcome(input.id, input.entry)
  local dead = use('dead').find(input.entry or input.id)
  if dead and (not outcome or use('dead').has_outcome(dead, outcome)) then
    return reply('dead', dead[1], use('dead').describe(dead), {})
  end
  local log, fields = use('archive').read(name)
  local kept = { fields = fields or {}, first = 5 }
  return reply(outcome and 'ended' or 'unknown', '0-0', kept, { outcome = outcome, log = log })
end

local state, row = use('find').state(origin, function() return true end)
if not job.entry then
  local due = state ~= 'held' and tonumber(call('ZSCORE', PREFIX .. 'in:' .. state, origin))
  return reply(state, origin, job, { due = due })
end
local progress = state == 'running' and call('HGET', PREFIX .. 'notes', 'progress:' .. origin)
return reply(state, job.entry, job, { worker = row and row[2], deliveries = row and row[4], progress = progress })
