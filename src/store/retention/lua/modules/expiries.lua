-- The sorted set `expiries` lists what is kept of finished jobs, so that it can be counted and can give way.
--
-- Each kind has a band of scores, in which its members are by when they expire. A member has the names of what
-- was stored together, on a line each, after a line that makes it unique and gives its weight. The field
-- `kept:KIND` of `runtime` sums the weights.

local context = use('context')
local call, KEY = redis.call, context.prefix .. 'expiries'

local expiries = { KEY = KEY }

local BAND = 1e13
local BANDS = { results = 0, outputs = BAND, history = 2 * BAND, ids = 3 * BAND }

local added = 0

-- Gives the kind's weight in all, if this has one.
function expiries.add(kind, time, lines, weight)
  added = added + 1
  local head = string.format('%d%05d.%d\n', context.now_us, added, weight or 0)
  call('ZADD', KEY, string.format('%d', BANDS[kind] + math.min(time, BAND - 1)), head .. table.concat(lines, '\n'))
  return weight and call('HINCRBY', context.runtime, 'kept:' .. kind, weight)
end

function expiries.weight_of(kind)
  return tonumber(call('HGET', context.runtime, 'kept:' .. kind)) or 0
end

-- How many members are of this kind, or of one before it.
function expiries.count_up_to(kind)
  return call('ZCOUNT', KEY, '-inf', string.format('(%d', BANDS[kind] + BAND))
end

function expiries.time_of(score)
  return score % BAND
end

-- A member's names, and its first line.
function expiries.lines_of(member)
  local lines = {}
  for line in string.gmatch(member, '[^\n]+') do
    lines[#lines + 1] = line
  end
  return lines, table.remove(lines, 1)
end

-- Whether a key is still the one that was listed. A later job with the same id may own it by now.
function expiries.is_same(key, time)
  return call('PEXPIRETIME', key) == time
end

-- Deletes a key, and its member once that lists nothing else. Those would otherwise take the room of what is kept.
function expiries.delete(kind, prefix, name)
  local time = call('PEXPIRETIME', prefix .. name)
  call('DEL', prefix .. name)
  local score = string.format('%d', BANDS[kind] + math.min(time, BAND - 1))
  for _, member in ipairs(time > 0 and call('ZRANGE', KEY, score, score, 'BYSCORE') or {}) do
    local lines, head = expiries.lines_of(member)
    local is_spent = string.find(member .. '\n', '\n' .. name .. '\n', 1, true)
    for i = #lines, 1, -1 do
      is_spent = is_spent and not expiries.is_same(prefix .. lines[i], time)
        and not (kind == 'history' and call('EXISTS', context.prefix .. 'journal:' .. lines[i]) == 1)
    end
    if is_spent then
      call('ZREM', KEY, member)
      call('HINCRBY', context.runtime, 'kept:' .. kind, string.format('%d', 0 - string.match(head, '%d+$')))
    end
  end
end

-- Takes out the members from before `time`, and then those that are next to expire until they weigh `excess`.
-- `visit` is given the names and the expiry of each, and what is left of the excess. Gives true if there is more
-- to do, and the weight that has gone.
function expiries.trim(kind, time, excess, visit)
  local from, to, budget, gone = string.format('%d', BANDS[kind]), string.format('(%d', BANDS[kind] + BAND), 2000, 0
  while budget > 0 do
    local first = call('ZRANGE', KEY, from, to, 'BYSCORE', 'LIMIT', '0', '1', 'WITHSCORES')
    local expiry = first[1] and expiries.time_of(first[2])
    if not expiry or expiry >= time and gone >= excess then
      break
    end
    local lines, head = expiries.lines_of(first[1])
    call('ZREM', KEY, first[1])
    visit(lines, expiry, excess - gone)
    gone, budget = gone + string.match(head, '%d+$'), budget - #lines - 2
  end
  if gone > 0 then
    call('HINCRBY', context.runtime, 'kept:' .. kind, -gone)
  end
  return budget <= 0, gone
end

return expiries
