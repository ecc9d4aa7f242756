-- A script's inputs, and the small helpers that most scripts use.

local input = cjson.decode(ARGV[1])

-- An entry's delivery count is one more than its crashes, since only the reclaimer raises it.
local CRASHES_TO_SUSPECT = 2

local function key(name)
  return STREAM .. ':' .. name
end

local function append(list, value)
  list[#list + 1] = value
end

-- Like if_grouped, but creates what is missing. The group starts at 0, so that earlier jobs run too.
local function with_group(...)
  local reply = if_grouped(...)
  if reply ~= nil then
    return reply
  end
  call('XGROUP', 'CREATE', STREAM, GROUP, '0', 'MKSTREAM')
  return call(...)
end

local counts = {}
local function count(name, amount)
  counts[name] = (counts[name] or 0) + (amount or 1)
end

-- Writes that are cheaper in bulk wait here. A script that writes must end with flush.
local deferred = {}
local function flush()
  for _, write in ipairs(deferred) do
    write()
  end
  for name, amount in pairs(counts) do
    if amount ~= 0 then
      call('HINCRBY', key('stats'), name, amount)
    end
  end
  counts = {}
end

local function stream_of(queue)
  return string.match(STREAM, '^[^{]*') .. '{' .. queue .. '}'
end

local args_read = 1
local function next_arg()
  args_read = args_read + 1
  return ARGV[args_read]
end

local function has_args()
  return args_read < #ARGV
end

-- Whether Redis would take this for an entry id.
local function is_entry_id(text)
  local time, sequence = string.match(text, '^(%d+)%-(%d+)$')
  return time ~= nil and #time < 20 and #sequence < 20
end

-- The shape that no producer's own id may have.
local function is_full_entry_id(text)
  return string.find(text, '-', 1, true) == 14 and string.find(text, '^%d+%-%d+$') ~= nil
end

local function entry_time(entry)
  return tonumber(string.match(entry, '^%d+'))
end

local function entry_before(a, b)
  local a_time, b_time = entry_time(a), entry_time(b)
  if a_time ~= b_time then
    return a_time < b_time
  end
  return tonumber(string.match(a, '%d+$')) < tonumber(string.match(b, '%d+$'))
end

-- Whether a key exists. Asked once per call, so a feature that is not in use costs next to nothing.
local known_keys = {}
local function in_use(name)
  if known_keys[name] == nil then
    known_keys[name] = call('EXISTS', key(name)) == 1
  end
  return known_keys[name]
end

local function is_waiting_room(consumer)
  return consumer == RETURNED or consumer == SUSPECTS
end

local function waiting_room_for(deliveries)
  return deliveries > CRASHES_TO_SUSPECT and SUSPECTS or RETURNED
end

-- Wakes the idle workers when there is work that no XADD announces.
local rang = {}
local function ring_at(stream)
  if not rang[stream] then
    rang[stream] = true
    call('XADD', stream .. ':wake', 'MAXLEN', 1, '*', 'wake', 1)
  end
end

local function ring()
  ring_at(STREAM)
end
