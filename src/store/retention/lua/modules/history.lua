-- The string `history` is two rings of samples: an hour in steps of 30 s, and then a day in steps of
-- 10 minutes. history.rs reads it.

local context = use('context')
local call, PREFIX, NOW = redis.call, context.prefix, context.now

local history = {}

function history.take_sample(totals)
  local key = PREFIX .. 'history'
  local backlog = call('XLEN', context.stream) + call('ZCARD', PREFIX .. 'in:held')
  local sample = struct.pack('>dddd', NOW, totals.succeeded or 0, (totals.retried or 0) + (totals.dead or 0), backlog)
  -- A step keeps its last sample, so the very first is also put in the step before.
  if call('EXISTS', key) == 0 then
    call('SETRANGE', key, (math.floor(NOW / 30000) - 1) % 120 * #sample, sample)
  end
  call('SETRANGE', key, (120 + math.floor(NOW / 600000) % 144) * #sample, sample)
  call('SETRANGE', key, math.floor(NOW / 30000) % 120 * #sample, sample)
end

return history
