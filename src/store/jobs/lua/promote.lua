-- Moves the jobs that are due into the stream.
--
-- Reply   {ms until there is more to do or -1, how many were moved}

local context, place = use('context'), use('place')
local call, SCHEDULED = redis.call, context.prefix .. 'scheduled'

local PAGE = 200

-- The first due jobs, in the order in which they were added. The set has "5-10" before "5-2", so this
-- reads on to the end of the last millisecond.
local function due_jobs()
  local due = {}
  repeat
    local rows = call('ZRANGE', SCHEDULED, '-inf', context.now, 'BYSCORE', 'LIMIT', #due, PAGE, 'WITHSCORES')
    for i = 1, #rows, 2 do
      local time, sequence = string.match(rows[i], '^(%d+)%-(%d+)$')
      due[#due + 1] = {
        origin = rows[i], at = tonumber(rows[i + 1]), time = tonumber(time), sequence = tonumber(sequence),
      }
    end
  until #rows < 2 * PAGE or due[#due].at ~= due[PAGE].at or due[#due].time ~= due[PAGE].time or #due >= 25 * PAGE
  table.sort(due, function(a, b)
    if a.at ~= b.at then
      return a.at < b.at
    end
    return a.time < b.time or a.time == b.time and a.sequence < b.sequence
  end)
  return due
end

local promoted = 0
for i, due in ipairs(due_jobs()) do
  if i > PAGE or context.bytes > context.max_bytes then
    break
  end
  local job = place.read_parked(due.origin)
  if job then
    place.add_again(job)
  else
    context.count('destroyed')
  end
  place.unpark({ due.origin })
  promoted = i
end

local next_due = call('ZRANGE', SCHEDULED, 0, 0, 'WITHSCORES')[2]
return { next_due and math.max(next_due - context.now, 0) or -1, promoted }
