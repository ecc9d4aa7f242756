-- What every script starts with, kept small for the sake of lib/express.lua.
--
-- KEYS[1] is the queue's stream, and the queue's other keys are made from it, so they share its
-- cluster slot. ARGV[1] is a JSON object of named inputs. The other arguments are opaque bytes.
--
-- A script that fails is not rolled back. So each writes a job's new place before it removes the
-- old one.

local call = redis.call
local STREAM = KEYS[1]
local GROUP = 'workers'

-- Pending entries of these two consumers are waiting, not running. Moving an entry to one of them
-- ends the old owner's fence and keeps the job's place in the queue.
local RETURNED = 'ackline:returned'
local SUSPECTS = 'ackline:suspects'

local clock = call('TIME')
local NOW = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function to_map(pairs_list)
  local map = {}
  for i = 1, #pairs_list, 2 do
    map[pairs_list[i]] = pairs_list[i + 1]
  end
  return map
end

-- Runs a command that needs the consumer group. Gives nil if the stream or the group is missing.
local function if_grouped(...)
  local reply = redis.pcall(...)
  if type(reply) ~= 'table' or not reply.err then
    return reply
  end
  if string.find(reply.err, 'NOGROUP') or string.find(reply.err, 'no such key') then
    return nil
  end
  -- The line of this error would not show which command it was.
  error({ err = reply.err .. ' (' .. (...) .. ')' })
end

-- The last entry that any worker has read.
local function last_read()
  for _, group in ipairs(if_grouped('XINFO', 'GROUPS', STREAM) or {}) do
    group = to_map(group)
    if group.name == GROUP then
      return group['last-delivered-id']
    end
  end
  return '0-0'
end
