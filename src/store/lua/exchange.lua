-- A worker's one round trip: settles the jobs that have ended, then takes new ones.
--
-- Inputs  consumer, epoch, want, take_suspect, max_payload, memory_full,
--         keep {result_ttl, dedup_ttl, max_results}, settle {first, last, size}
-- Args    the settlements (lib/settle.lua)
-- Reply   {now, refused entries, jobs, the last entry read if there are no more}

-- A call that timed out can still arrive, after the worker has released what it knew nothing of.
-- Jobs that it took then would be stranded.
if input.epoch < (tonumber(call('HGET', key('state'), 'epoch:' .. input.consumer)) or 0) then
  return { NOW, {}, {}, false }
end

local refused = settle()
local taken, drained_at = fetch(input.want)
flush()
return { NOW, refused, taken, drained_at }
