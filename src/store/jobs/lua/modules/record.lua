-- A job's record: JSON of what it has been through (job/record.rs). Workers write it, and it is read
-- here only on rare paths.

local record = { EMPTY = '{"attempts":0}' }

function record.read(json)
  return cjson.decode(json or record.EMPTY)
end

-- The JSON for a job that gets all its attempts again.
function record.anew(own, replayed_at, is_cancelled)
  return cjson.encode({ attempts = 0, delayed = true, replayed_at = replayed_at, batch = own.batch, edits = own.edits,
    generation = own.generation, first_number = own.first_number, is_cancelled = is_cancelled or own.is_cancelled })
end

function record.has_failed(json)
  local own = record.read(json)
  return own.attempts > 0 or own.excused
end

return record
