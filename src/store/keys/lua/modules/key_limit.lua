-- Letting the held jobs of keys through to the stream, as others leave it (key_line.lua).
--
-- A job that was let through can wait long in the stream. So whatever else keeps a key's jobs from
-- starting is asked again when a worker takes one (key_gate.lua).

local context, isolate, key_line, queue = use('context'), use('isolate'), use('key_line'), use('queue')
local call, SLOT, HELD, PLACE = redis.call, key_line.SLOT, key_line.HELD, key_line.PLACE

local key_limit = {}

-- Without per_key, so many of a line are let through at once, or it would fill the stream ahead of other keys.
local WINDOW = 100

-- How many of the jobs that a held one waits for get its priority, in each role.
local HURRIED = 4

-- How many held jobs this call may still let through.
local budget = 1000

function key_limit.per_key(name)
  if queue.has_controls then
    return use('key_state').per_key(name)
  end
  return queue.limits.per_key
end

-- How many may be let through now. If none, it also gives when to look again, if ever.
local function room_of(name)
  local slots = key_limit.per_key(name) or queue.gates_keys and WINDOW
  local room = slots and slots - key_line.count(name, SLOT) or math.huge
  if room <= 0 or not queue.gates_keys then
    return room
  end
  local starts, opens_at = use('key_state').allowance(name)
  return math.min(room, starts), starts == 0 and opens_at
end

-- Gives slots to the first of a key's held jobs, and adds them to `jobs`.
local function choose(name, jobs)
  local room, opens_at = room_of(name)
  local origins = (room > 0 or opens_at) and key_line.first(name, HELD, math.min(room, budget) + 1) or {}
  if not origins[1] or key_limit.per_key(name) == 1 and key_line.has_earlier(name, PLACE, origins[1]) then
    return
  end
  for _, origin in ipairs(origins) do
    if room <= 0 then
      break
    elseif budget <= 0 or context.bytes > context.max_bytes then
      opens_at = context.now
      break
    end
    local job = use('find').body(origin)
    if job and queue.limits_keys then
      key_line.add(name, SLOT, origin)
    end
    key_line.remove(name, HELD, origin)
    -- Without its body, it was deleted from outside, and the next one has its turn.
    jobs[#jobs + 1], budget, room, opens_at = job, budget - 1, room - 1, not job and context.now or opens_at
  end
  if opens_at then
    use('timers').bring_forward('refill:' .. name, opens_at)
  end
end

-- Lets held jobs through while there is room. They join the back of the stream, so keys take turns.
function key_limit.refill(names)
  local jobs = {}
  if queue.has_controls then
    use('key_state').prefetch(names)
  end
  for _, name in ipairs(names) do
    isolate.or_warn(name, 'let the next job of its key through', choose, name, jobs)
  end
  if jobs[1] then
    use('transition')(jobs, 'queued')
  end
  key_line.index(names)
end

-- For a job that is not in its key's line, or only has a place there.
function key_limit.keep_place(job)
  if key_limit.per_key(job.key) == 1 then
    key_line.add(job.key, PLACE, job.origin)
    call('ZADD', key_line.INDEX, 'NX', '0', job.key)
    context.exists.lines = true
  end
end

local function is_delayed(id)
  local entry = use('entry')
  local job = entry.read(id)
  return job and not job.record and (entry.field(job, 'delay') or entry.field(job, 'run_at'))
end

-- The jobs that a held one waits for may be behind a backlog of less urgent jobs. On an ordered key they keep their
-- own priorities, unless a worker would only set them aside.
function key_limit.hurry_those_ahead(job)
  local order = use('order')
  for _, role in ipairs({ SLOT, PLACE }) do
    for _, origin in ipairs(key_line.first(job.key, role, HURRIED)) do
      local id = (use('stored').get(origin) or {}).entry or origin
      if not queue.limits.ordered or role == PLACE and is_delayed(id) then
        order.move_up(id, order.rank_of(job))
      end
    end
  end
end

local function leave(name, origin, keeps_place)
  if not key_line.remove(name, SLOT, origin) then
    call('ZREM', key_line.PREFIX .. name, key_line.member(HELD, origin), key_line.member(PLACE, origin))
  end
  if keeps_place then
    key_limit.keep_place({ key = name, origin = origin })
  end
end

-- For jobs that end or are set aside. The lists describe the same jobs, and the last may be nil.
function key_limit.release(names, origins, keep_places)
  local distinct, lines, is_listed = {}, {}, {}
  for i = 1, #names do
    local name, line, keeps_place = names[i], key_line.PREFIX .. names[i], keep_places and keep_places[i]
    if keeps_place or redis.pcall('ZREM', line, SLOT .. origins[i]) ~= 1 then
      isolate.or_warn(origins[i], 'free its key', leave, name, origins[i], keeps_place)
    end
    if not is_listed[name] then
      local size = #lines + 1
      distinct[size], lines[size], is_listed[name] = name, line, true
    end
  end
  if call('EXISTS', unpack(lines)) == 0 then
    call('ZREM', key_line.INDEX, unpack(distinct))
  else
    key_limit.refill(distinct)
  end
end

return key_limit
