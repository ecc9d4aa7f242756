-- Moves jobs that are due into the stream, and reclaims those whose lease has run out.
--
-- Inputs  lease
-- Reply   {ms until there is more to do or -1, promoted, reclaimed {entry, last owner}...,
--          the queues that share a limit with this one}

local BATCH = 200

local function promote()
  local due = call('ZRANGE', key('scheduled'), 0, BATCH, 'WITHSCORES')
  local promoted = 0
  for i = 1, #due, 2 do
    local wait = due[i + 1] - NOW
    if wait > 0 or promoted == BATCH or bytes_moved > MAX_BYTES then
      return promoted, math.max(wait, 0)
    end
    local job = read_parked(due[i])
    if job then
      add_again(job.origin, job.fields)
    else
      count('destroyed')
    end
    vacate(job or { origin = due[i] })
    promoted = promoted + 1
  end
  return promoted, -1
end

-- The pending entries that have been idle for this worker's lease, and for their owner's if that is
-- longer.
local function expired_entries()
  local leases, expired, from = {}, {}, '-'
  for _ = 1, 25 do
    local page = with_group('XPENDING', STREAM, GROUP, 'IDLE', input.lease, from, '+', BATCH)
    for _, row in ipairs(page) do
      leases[row[2]] = leases[row[2]] or tonumber(call('HGET', key('state'), 'lease:' .. row[2])) or 0
      if row[3] >= leases[row[2]] and #expired < BATCH then
        append(expired, row)
      end
    end
    if #page < BATCH or #expired == BATCH then
      break
    end
    from = '(' .. page[#page][1]
  end
  return expired
end

-- XAUTOCLAIM neither names the last owner nor spares the entries that are only waiting. So the
-- idle entries are listed first, and it is pointed at each one that had an owner. That also leaves
-- no cursor to follow: whatever was handled is no longer idle.
local function reclaim()
  local idle = expired_entries()
  local reclaimed, bytes = {}, 0
  for _, row in ipairs(idle) do
    local entry, owner, deliveries = row[1], row[2], row[4]
    if is_waiting_room(owner) then
      count('destroyed', 1 - #call('XCLAIM', STREAM, GROUP, owner, 0, entry, 'JUSTID'))
    else
      local room = waiting_room_for(deliveries + 1)
      local claimed = call('XAUTOCLAIM', STREAM, GROUP, room, input.lease, entry, 'COUNT', 1)
      count('destroyed', #claimed[3])
      for _, job in ipairs(claimed[2]) do
        count('reclaimed')
        append(reclaimed, { job[1], owner })
        ring()
        for _, value in ipairs(job[2]) do
          bytes = bytes + #value
        end
      end
    end
    if bytes > MAX_BYTES then
      return reclaimed, true
    end
  end
  return reclaimed, #idle == BATCH
end

local calm_until = pulse(input.lease)
local promoted, again_in = promote()
local reclaimed, more = {}, false
if NOW >= calm_until then
  reclaimed, more = reclaim()
else
  -- An autoscaler needs the group to exist.
  with_group('XPENDING', STREAM, GROUP, '-', '+', 1)
end
if #reclaimed > 0 then
  offer_slots()
end
flush()
return { more and 0 or again_in, promoted, reclaimed, flow().shared and flow().shared.queues or {} }
