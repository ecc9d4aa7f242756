-- Says whether Redis's clock has stepped back.
--
-- Reply   {by how many ms, ms since that was noticed}, or nil

local context = use('context')

local fields = redis.call('HMGET', context.runtime, 'pulse', 'clock_step', 'clock_stepped_at')
local ahead = (fields[1] or 0) - context.now
if ahead > use('pulse').MIN_STEP then
  return { ahead, 0 }
end
return fields[2] and { tonumber(fields[2]), math.max(context.now - fields[3], 0) }
