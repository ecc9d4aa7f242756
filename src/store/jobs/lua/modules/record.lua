-- A job's record: JSON of what it has been through (job/record.rs). Workers write it, and it is read
-- here only on rare paths.

local record = { EMPTY = '{"attempts":0}' }

function record.read(json)
  return cjson.decode(json or record.EMPTY)
end

function record.has_failed(json)
  local own = record.read(json)
  return own.attempts > 0 or own.excused
end

return record
