-- The hash `jobs` has the stored state of each job, by its origin, as a MessagePack map. A job without
-- one is in the stream under its origin, or has ended, so a plain job costs nothing here.
--
--   state             'queued', which the pending list divides into waiting and running; 'scheduled',
--                     'retrying', 'held' or 'suspended'; or 'dead'. Only transition.lua changes it.
--   entry             its entry in the stream, or among the dead jobs
--   has_journal, has_inbox   see journal.lua and inbox.lua
--   is_cancelled      for a workflow that is left only to clean up (clean_up.lua)
--   priority          what an operator has put in the place of its field
--   line_priority     the priority by which it is held in its key's line (key_line.lua)
--   crash_group       see suspects.lua
--   has_predecessor   an older job with its id may be unfinished (replacing.lua)
--   kind, is_overtaken   for a dead job with an id (ids.lua)
--   is_called_off     for a dead child that its workflow has given up on (children.lua)
--   signal_for, addressee   for a signal: the id and the origin of the job that it is for (signals.lua)

local context = use('context')
local call, JOBS = redis.call, context.prefix .. 'jobs'

local stored = { KEY = JOBS }

function stored.get(origin)
  local packed = call('HGET', JOBS, origin)
  return packed and cmsgpack.unpack(packed)
end

-- Gives `stored` to each of these jobs that lacks it.
function stored.load(jobs, stream)
  local lacking, origins = {}, {}
  for _, job in ipairs(jobs) do
    if not job.stored then
      lacking[#lacking + 1], origins[#origins + 1] = job, job.origin
    end
  end
  if origins[1] then
    for i, packed in ipairs(call('HMGET', stream .. ':jobs', unpack(origins))) do
      local job = lacking[i]
      job.stored = packed and cmsgpack.unpack(packed) or { state = 'queued', entry = origins[i] }
    end
  end
end

-- Makes sure that an unfinished or dead job has a stored state, and sets one of its other members.
function stored.keep(origin, name, value)
  local own = stored.get(origin) or { state = 'queued', entry = origin }
  if name then
    own[name] = value
  end
  call('HSET', JOBS, origin, cmsgpack.pack(own))
  context.exists.jobs = true
end

return stored
