-- Noticing entries that were removed from outside.
--
-- A producer's MAXLEN or XTRIM leaves no other trace of the jobs that no worker had read. So `removed`
-- in `runtime` counts the entries that Ackline took out, and the rest must still be there.

local context = use('context')
local call, RUNTIME = redis.call, context.runtime

local trimming = {}

-- How many are missing, and how many have left the stream in all.
function trimming.unaccounted()
  local stream = use('tables').to_map(use('group').try('XINFO', 'STREAM', context.stream) or {})
  local gone = (stream['entries-added'] or 0) - (stream.length or 0)
  return gone - (tonumber(call('HGET', RUNTIME, 'removed')) or 0), gone
end

function trimming.notice()
  local missing, gone = trimming.unaccounted()
  if missing > 0 then
    context.count('trimmed', missing)
    call('HSET', RUNTIME, 'trimmed_at', context.now)
  end
  -- Less than none means that the stream was made anew, perhaps with lower entry ids.
  if missing < 0 then
    call('HDEL', RUNTIME, 'admitted')
  end
  if missing ~= 0 then
    call('HSET', RUNTIME, 'removed', gone)
  end
end

return trimming
