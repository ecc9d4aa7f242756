-- Moves the jobs whose lease has run out to the front of the queue.
--
-- Inputs  lease
-- Reply   {'more' to do at once, 'soon' if a lease is running out, 'calm', or 'idle' if the stream is empty;
--          reclaimed {entry, last owner}...; the queues that share a limit with this one;
--          duplicates to log (duplicates.lua)}

local context, group = use('context'), use('group')
local call, STREAM, GROUP, RUNTIME = redis.call, context.stream, context.group, context.runtime
local lease = context.input.lease

local PAGE, ADMISSION_INTERVAL = 200, 1000

if use('tombstone').is_deleted() then
  return { 'calm', {}, {}, false }
end

-- After the clock has stepped back, a lease would last until it has caught up. So each starts anew.
local function restamp(from)
  local rows = group.pending(from, '+', PAGE)
  for _, row in ipairs(rows) do
    call('XCLAIM', STREAM, GROUP, row[2], '0', row[1], 'JUSTID')
  end
  if #rows == PAGE then
    call('HSET', RUNTIME, 'restamp_from', '(' .. rows[PAGE][1])
  else
    call('HDEL', RUNTIME, 'restamp_from')
  end
  return #rows == PAGE and 'more' or 'soon'
end

local reclaimed = {}

-- XAUTOCLAIM neither names the last owner nor spares the entries that are only waiting. So the idle
-- entries are listed first, and it is pointed at each one that had an owner. JUSTID keeps the payload
-- out of it, and leaves the delivery count to be set here.
local function take_over(entry, owner, deliveries)
  use('token').revoke(owner)
  deliveries = use('suspects').crashed(entry, owner, deliveries)
  local room = use('returns').room_for(deliveries)
  local claimed = call('XAUTOCLAIM', STREAM, GROUP, room, lease, entry, 'COUNT', 1, 'JUSTID')
  context.count('destroyed', #claimed[3])
  if claimed[2][1] == entry and use('returns').hand_back(entry, deliveries, true) then
    reclaimed[#reclaimed + 1] = { entry, owner }
  end
end

-- A lease has run out once the entry has been idle for this process's lease, and for its owner's.
local function reclaim()
  local leases, from, verdict, handled = {}, '-', 'calm', 0
  for _ = 1, 25 do
    local rows = group.pending('IDLE', math.floor(lease / 2), from, '+', PAGE)
    for _, row in ipairs(rows) do
      local entry, owner = row[1], row[2]
      leases[owner] = leases[owner] or use('roster').about(owner)
      if group.is_waiting_room(owner) then
        -- It leaves this list, which would otherwise fill up with those that wait.
        context.count('destroyed', 1 - #call('XCLAIM', STREAM, GROUP, owner, '0', entry, 'JUSTID'))
        handled = handled + 1
      elseif context.bytes > 4 * context.max_bytes then
        return 'more'
      elseif row[3] >= math.max(lease, leases[owner]) then
        take_over(entry, owner, row[4])
        handled = handled + 1
      else
        verdict = 'soon'
      end
    end
    if #rows < PAGE then
      return verdict
    elseif handled >= PAGE or context.bytes > context.max_bytes then
      return 'more'
    end
    from = '(' .. rows[PAGE][1]
  end
  return verdict
end

local calm_until, verdict = use('pulse').beat(lease), 'soon'
local fields = call('HMGET', RUNTIME, 'restamp_from', 'admit_at')
if fields[1] then
  verdict = restamp(fields[1])
elseif context.now >= calm_until then
  verdict = reclaim()
else
  -- An autoscaler needs the group to exist.
  group.pending('-', '+', 1)
end
if reclaimed[1] then
  context.count('reclaimed', #reclaimed)
  use('wake').limited_workers()
end
-- Entries get their ids and expire while no worker reads them, as on a queue that is paused.
if call('XLEN', STREAM) == 0 then
  verdict = verdict == 'more' and verdict or 'idle'
elseif math.abs(context.now - (fields[2] or 0)) >= ADMISSION_INTERVAL then
  call('HSET', RUNTIME, 'admit_at', context.now)
  use('admission').catch_up('+')
end
local queue = use('queue')
local shared = cjson.decode(call('HGET', context.config, 'limits') or '{}').shared
return { verdict, reclaimed, type(shared) == 'table' and shared.queues or {},
  queue.unlogged and use('duplicates').take_unlogged(queue.unlogged) or false }
