-- Renews a worker's leases, and says that it is alive.
--
-- Inputs  consumer, lease; report, which is for operators (info.rs); has_room, if it has a
--         free slot; is_in_line (wake.lua); entries, at most 1,000 and in their order, and their deliveries;
--         has_run, if it has run a job since its last call; rest, how much later it calls again if the stream is empty
-- Reply   {the entries that the worker no longer holds, running entries that have been cancelled,
--          1 if jobs are waiting, 1 if the worker is the watcher, 1 if the stream is empty}

local context = use('context')
local call, input, STREAM = redis.call, context.input, context.stream
local consumer, entries = input.consumer, input.entries

use('pulse').beat(input.lease)
local length = call('XLEN', STREAM)
use('roster').renew(consumer, input.lease, input.report, length == 0 and input.rest)
if input.has_run then
  use('autoscaling').note_activity()
end

local lost, cancelled = {}, {}
if entries[1] then
  local is_lost, claim, renewed = use('fence').lost(consumer, entries, input.deliveries) or {}, {}, {}
  for i, entry in ipairs(entries) do
    claim[#claim + 1] = not is_lost[i] and entry or nil
  end
  if claim[1] then
    -- JUSTID leaves the delivery count, and so the fence, as it is.
    claim[#claim + 1] = 'JUSTID'
    for _, entry in ipairs(call('XCLAIM', STREAM, context.group, consumer, '0', unpack(claim))) do
      renewed[entry] = true
    end
  end
  for i, entry in ipairs(entries) do
    if not renewed[entry] then
      lost[#lost + 1] = entry
      context.count('destroyed', is_lost[i] and 0 or 1)
    end
  end
  if lost[1] then
    use('token').revoke(consumer)
  end
  cancelled = context.has_key('requests') and use('requests').entries_to_stop() or {}
end

local has_waiting = input.has_room and length > 0 and length > use('group').running(STREAM)
local is_watcher = input.is_in_line and use('wake').check_watcher(consumer, has_waiting)
return { lost, cancelled, has_waiting and 1 or 0, is_watcher and 1 or 0, length == 0 and 1 or 0 }
