-- A worker's one round trip: settles the jobs that have ended, then takes new ones.
--
-- Inputs  most (entries to read at a time); serves (the worker's queues, if several);
--         unstarted (jobs taken earlier that did not start); memory_full; cluster;
--         keep {result_ttl, dedup_ttl, dead_ttl, max_results}; settle {first, last, size}
-- Args    those that lib/express.lua names, and then any other settlements (lib/settle.lua)
-- Reply   {now, refused entries, spared entries, jobs, the last entry read if there are no more,
--          how long a limit holds the queue (lib/gate.lua), the breaker's cooldown}

do
  local consumer, _, want, take_suspect, expects_limits, max_payload, plain, plain_ttl = unpack(ARGV, 2, HEADER)
  input.consumer, input.want, input.max_payload = consumer, tonumber(want), tonumber(max_payload)
  input.take_suspect, input.expects_limits = take_suspect == '1', expects_limits == '1'
  input.plain, input.plain_ttl = tonumber(plain), tonumber(plain_ttl)
end

local refused = settle()
spend_rate(-(input.unstarted or 0))

local taken, drained_at = {}, false
local held_for
if input.want > 0 and input.settle and flow().shared and not closed_for() and yield_to_sibling() then
  held_for = YIELD
else
  held_for = input.want > 0 and through_gate(input.want, function(allowed)
    drained_at = fetch(allowed, taken)
    return #taken
  end)
  if input.settle and input.settle.size > #taken then
    offer_slots()
  end
end
flush()
local cooldown = flow().breaker and flow().breaker.cooldown_ms or false
-- Small jobs go to the worker as one value, which costs both sides less than several for each.
local jobs = bytes_taken < 1000 * #taken and cmsgpack.pack(taken) or taken
return { NOW, refused, spared, jobs, drained_at, held_for, cooldown }
