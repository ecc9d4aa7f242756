-- Renews a worker's leases, and says that it is alive.
--
-- Inputs  consumer, lease; report, which is for operators (info.rs); has_room, if it has a
--         free slot; is_in_line (wake.lua); entries, at most 1,000 and in their order, and their deliveries
-- Reply   {the entries that the worker no longer holds, running entries that have been cancelled,
--          1 if jobs are waiting, 1 if the worker is a watcher}

local context = use('context')
local call, input, STREAM = redis.call, context.input, context.stream
local consumer, entries = input.consumer, input.entries

use('pulse').beat(input.lease)
use('roster').renew(consumer, input.lease, input.report)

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
  cancelled = context.has_key('requests') and use('requests').entries_to_stop() or {}
end

local length = input.has_room and call('XLEN', STREAM) or 0
local has_waiting = length > 0 and length > use('group').running(STREAM)
local is_watcher = input.is_in_line and use('wake').check_watchers(consumer)
return { lost, cancelled, has_waiting and 1 or 0, is_watcher and 1 or 0 }
