-- Two keys for autoscalers, which can read only how long a key is. Each is a set of one member, or is missing.
--
--   active   a job has run lately
--   paused   no job may start

local context = use('context')
local call = redis.call

local autoscaling = {}

-- Longer than KEDA's default polling interval.
local ACTIVE_FOR = 35000

function autoscaling.note_activity()
  call('SADD', context.prefix .. 'active', '1')
  call('PEXPIRE', context.prefix .. 'active', ACTIVE_FOR)
end

function autoscaling.note_pause(is_paused, hold_until)
  local key = context.prefix .. 'paused'
  call('DEL', key)
  if is_paused or hold_until > context.now then
    call('SADD', key, '1')
  end
  if not is_paused and hold_until > context.now then
    call('PEXPIRE', key, hold_until - context.now)
  end
end

return autoscaling
