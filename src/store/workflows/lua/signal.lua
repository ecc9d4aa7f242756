-- Puts a signal in a job's journal, and resumes the job if it waits for that.
--
-- Inputs  id, of that job; name; from, the signal's own origin, which makes a repeat harmless
-- Args    its payload
-- Reply   'delivered', 'ended', 'unknown', or 'full' if the journal has no room

local context, journal = use('context'), use('journal')
local call, input, STREAM = redis.call, context.input, context.stream

-- The job's own entry may have been read a moment ago, and not have its id yet.
use('admission').position()
local job = use('place').find(input.id)
local origin = job and job.origin
if not origin then
  -- A dead job may be retried.
  local outcome, dead = use('ids').last_outcome(input.id), use('dead').with_id(input.id)
  origin = dead and (not outcome or string.find(outcome, '^{"id":".-","state":"dead"')) and dead[2][4]
  if not origin then
    return outcome and 'ended' or 'unknown'
  end
end

local key, bytes = journal.key(STREAM, origin), #ARGV[2] + #input.name + 64
if call('HEXISTS', key, 'from:' .. input.from) == 0 then
  if (journal.bytes(STREAM, origin) or 0) + bytes > journal.MAX_BYTES then
    return 'full'
  end
  journal.grow(STREAM, origin, bytes)
  local number = call('HINCRBY', key, 'signals:' .. input.name, 1)
  call('HSET', key, 'signal:' .. input.name .. '\t' .. number, ARGV[2], 'from:' .. input.from, '')
end
use('suspension').resume_if_due(STREAM, origin)
return 'delivered'
