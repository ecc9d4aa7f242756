-- Entries that break a limit. They are dead anyway, so a worker gets only what it needs to say why.

local excess = {}

-- job/entry.rs holds the same number, and its parser reads the two names below.
local MAX_FIELDS = 1000

-- A name and a number: a field and its size, '_fields' and their count, or '_others' and the size of all
-- but the payload.
local function find(fields, first, max_payload)
  local others, count = 0, (#fields - first + 1) / 2
  for i = first, #fields, 2 do
    if #fields[i + 1] > max_payload then
      return string.sub(fields[i], 1, 256), #fields[i + 1]
    end
    others = others + #fields[i] + #fields[i + 1]
  end
  if count > MAX_FIELDS then
    return '_fields', count
  end
  others = others - #(use('entry').field({ fields = fields, first = first }, 'payload') or '')
  return others > max_payload and '_others', others
end

-- The fields to send for a job (entry.lua).
function excess.without(fields, job, max_payload)
  if fields[1] == '_origin' and fields[3] and not job.record then
    -- A producer's copy of Ackline's own fields must not pass for them.
    fields[3] = '_copied'
  end
  local first = job.record and 5 or 1
  local name, number = find(fields, first, max_payload)
  if not name then
    return fields
  end
  local kept = { unpack(fields, 1, first - 1) }
  for _, value in ipairs({ 'id', job.id ~= job.origin and job.id or '', name, number }) do
    kept[#kept + 1] = value
  end
  return kept
end

return excess
