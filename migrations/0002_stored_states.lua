-- Layout 1 to layout 2, for one queue.
--
-- Each step empties keys that only layout 1 has, a portion at a time. A call runs the first step that still has
-- something to do, so there is no progress to record, and any number of processes can take part.

local call, STREAM = redis.call, KEYS[1]
local P, clock = STREAM .. ':', call('TIME')
local NOW = clock[1] * 1000 + math.floor(clock[2] / 1000)
local JOBS, IDS, RUNTIME, TIMERS = P .. 'jobs', P .. 'job_ids', P .. 'runtime', P .. 'timers'

local PORTION, MAX_BYTES = 500, 4194304
-- Workers of layout 1 stop within 10 seconds of a new version, and then finish their jobs.
local PATIENCE = 60000
local DAY = 86400000

local bytes, listed = 0, 0

local function parts(entry)
  local time, sequence = string.match(entry, '^(%d+)%-(%d+)$')
  return time + 0, sequence + 0
end

local function is_before(a, b)
  local a_time, a_sequence = parts(a)
  local b_time, b_sequence = parts(b)
  return a_time < b_time or a_time == b_time and a_sequence < b_sequence
end

local function sortable(entry)
  local time, sequence = string.match(entry, '^(%d+)%-(%d+)$')
  return string.char(64 + #time) .. time .. string.char(64 + #sequence) .. sequence
end

local function get(key, name)
  local packed = call('HGET', key, name)
  return packed and cmsgpack.unpack(packed)
end

local function change(key, name, default, members)
  local own = get(key, name) or default
  for member, value in pairs(members) do
    own[member] = value
  end
  call('HSET', key, name, cmsgpack.pack(own))
end

local function change_job(origin, members)
  change(JOBS, origin, { state = 'queued', entry = origin }, members)
end

local function call_with(values, ...)
  if values[1] then
    local words = { ... }
    for _, value in ipairs(values) do
      words[#words + 1] = value
    end
    call(unpack(words))
  end
end

-- The first value under each name, in lower case.
local function by_name(fields, first)
  local job = {}
  for i = first or 1, #fields, 2 do
    local name = string.lower(string.sub(fields[i], 1, 20))
    job[name], bytes = job[name] or fields[i + 1] ~= '' and fields[i + 1] or nil, bytes + #fields[i + 1]
  end
  return job
end

local function read_entry(entry)
  local found = call('XRANGE', STREAM, entry, entry)[1]
  return found and by_name(found[2])
end

-- An unfinished job's fields, and its entry if it is in the stream.
local function read_job(origin)
  local own = get(JOBS, origin) or { state = 'queued', entry = origin }
  if own.state == 'queued' then
    return read_entry(own.entry), own.entry
  end
  local body = get(P .. 'bodies', origin)
  return body and by_name(body)
end

local function kind_of(job)
  return string.sub(job.type or '', 1, 256) .. '\n' .. (job.key or '')
end

local function pending_row(entry)
  return redis.pcall('XPENDING', STREAM, 'workers', entry, entry, 1)[1]
end

local function add_expiry(kind, time, lines, weight)
  local band = ({ results = 0, outputs = 1e13, history = 2e13, ids = 3e13 })[kind]
  listed = listed + 1
  local head = string.format('%d%06d%05d.%d\n', clock[1], clock[2], listed, weight)
  call('ZADD', P .. 'expiries', string.format('%d', band + math.min(time, 1e13 - 1)), head .. lines)
  if weight > 0 then
    call('HINCRBY', RUNTIME, 'kept:' .. kind, weight)
  end
end

-- A request is obeyed on the way from a worker to the queue. So a job that is past that goes to the reclaimer again.
local function ask(origin, entry, request)
  call('HSETNX', P .. 'requests', origin, request)
  change_job(origin, {})
  local row = entry and pending_row(entry)
  if row and string.sub(row[2], 1, 8) == 'ackline:' then
    call('XCLAIM', STREAM, 'workers', 'layout-1', 0, entry, 'IDLE', DAY, 'JUSTID')
  end
end

-- Makes a step that visits some of a hash's fields with their values, and deletes them.
local function each_field(visit)
  return function(key)
    for _, field in ipairs(call('HRANDFIELD', key, PORTION)) do
      if bytes < MAX_BYTES and visit(field, call('HGET', key, field)) ~= 'again' then
        call('HDEL', key, field)
      end
    end
  end
end

-- The same for a sorted set's members and scores.
local function each_member(visit)
  return function(key)
    for _ = 1, PORTION do
      local first = bytes < MAX_BYTES and call('ZRANGE', key, 0, 0, 'WITHSCORES') or {}
      if first[1] and visit(first[1], first[2] + 0) ~= 'again' then
        bytes = bytes + #first[1] + call('ZREM', key, first[1])
      end
    end
  end
end

-- Layout 1's scripts read `state` before they write, and fail once it is not a hash.
local function split_state()
  call('HSETNX', P .. 'state', 'outdated_at', NOW)
  if call('ZCOUNT', P .. 'workers', NOW, '+inf') > 0 and NOW - call('HGET', P .. 'state', 'outdated_at') < PATIENCE then
    return 'wait'
  end
  local places = { limits = 'config', overrides = 'config', paused = 'config', keep = 'config', admitted = false,
    direct = false, direct_pulse = false, mixed_until = false, results = false, archived = false, outdated_at = false,
    lease = false, worker = false, epoch = false }
  local fields = call('HGETALL', P .. 'state')
  for i = 1, #fields, 2 do
    local place = places[string.match(fields[i], '^(%a+):[^:]') or fields[i]]
    place = string.find(fields[i], '^limits:') and 'runtime' or place
    if place ~= false then
      call('HSET', P .. (place or 'runtime'), fields[i], fields[i + 1])
    end
  end
  call('HSET', RUNTIME, 'migrating', '0')
  call('ZREM', TIMERS, 'resume:', 'inquire:')
  call('DEL', P .. 'workers', P .. 'idle')
  call('SET', P .. 'state', 'layout 2', 'PX', 30 * DAY)
end

-- `rows` has origins and the times at which they are due. `state_of` gives the state of one.
local function move_parked(rows, state_of)
  local bodies, states, sets, origins, keys = {}, {}, {}, {}, {}
  for i = 1, #rows, 2 do
    local origin = rows[i]
    local packed = call('HGET', P .. 'parked', origin)
    origins[#origins + 1] = origin
    if packed then
      local state, job = state_of(origin), by_name(cmsgpack.unpack(packed), 5)
      bodies[#bodies + 1], bodies[#bodies + 2] = origin, packed
      states[#states + 1], states[#states + 2] = origin, cmsgpack.pack({ state = state })
      sets[state] = sets[state] or {}
      table.insert(sets[state], rows[i + 1])
      table.insert(sets[state], origin)
      if job.expires_in then
        call('ZADD', TIMERS, NOW, 'expire:' .. origin)
      end
      local is_callback = job.after_batch and call('HGET', P .. 'batch:' .. job.after_batch, 'callback') == origin
      if state == 'held' and job.key and not is_callback then
        keys[job.key] = call('ZADD', P .. 'line:' .. job.key, 0, 'h' .. sortable(origin))
      end
    end
    if bytes >= MAX_BYTES then
      break
    end
  end
  call_with(bodies, 'HSET', P .. 'bodies')
  call_with(states, 'HSET', JOBS)
  for state, members in pairs(sets) do
    call_with(members, 'ZADD', P .. 'in:' .. state)
  end
  for key in pairs(keys) do
    call('ZADD', P .. 'lines', call('ZLEXCOUNT', P .. 'line:' .. key, '[h', '(i'), key)
  end
  call('ZADD', TIMERS, NOW, 'promote:')
  call_with(origins, 'HDEL', P .. 'parked')
  return origins
end

local function move_timed(state)
  return function(key)
    local has_retries = state == 'scheduled' and call('EXISTS', P .. 'retrying') == 1
    call_with(move_parked(call('ZRANGE', key, 0, PORTION - 1, 'WITHSCORES'), function(origin)
      return has_retries and call('ZREM', P .. 'retrying', origin) == 1 and 'retrying' or state
    end), 'ZREM', key)
  end
end

local function move_held(key)
  local rows = {}
  for i, origin in ipairs(call('HRANDFIELD', key, PORTION)) do
    rows[2 * i - 1], rows[2 * i] = origin, string.match(origin, '^%d+')
  end
  move_parked(rows, function() return 'held' end)
end

local function move_entry(origin, entry)
  call('HSETNX', JOBS, origin, cmsgpack.pack({ state = 'queued', entry = entry }))
end

-- The whole stream is admitted again, in its order. So an entry that no worker has checked gets its id then.
local function move_id(id, origin)
  -- A client of layout 1 that is still connected writes `ids` after the migration too.
  local job, entry = read_job(call('HEXISTS', IDS, id) == 0 and origin or '0-0')
  if not job or entry == origin and (job['ackline.debounce'] or job['ackline.replace'] or not pending_row(entry)) then
    return
  end
  local record = cjson.decode(job._record or '{}')
  change(IDS, id, {}, { job = origin, kind = kind_of(job), after_batch = job.after_batch, first_at = record.first_at,
    has_max_wait = job['ackline.max_wait'] and true, retried_at = record.replayed_at })
end

local function read_result(id)
  local json = call('GET', P .. 'result:' .. id)
  local is_read, outcome = pcall(cjson.decode, json or '')
  bytes = bytes + #(json or '')
  return is_read and outcome
end

local function remember_ending(id, boundary, ending, kind)
  local own = get(IDS, id) or {}
  if not own.boundary or is_before(own.boundary, boundary) then
    change(IDS, id, {}, { boundary = boundary, ended = not own.job and ending or nil, kind = own.kind or kind })
    add_expiry('ids', parts(boundary), id, 0)
  end
end

local function move_ending(id, value)
  local boundary, ending, state = string.match(value, '^(%S+) ((%S+) .*)$')
  local outcome = state == 'succeeded' and read_result(id)
  remember_ending(id, boundary, ending, outcome and kind_of(outcome) or nil)
  call('ZREM', P .. 'ended:until', id)
end

-- An id that was cancelled before any worker had seen it.
local function move_mark(id, boundary)
  change(IDS, id, {}, { cancelled_up_to = boundary })
  add_expiry('ids', parts(boundary), id, 0)
end

-- The newest replacement of an id. An older one that a worker was still checking must not run after it.
local function move_replacement(id, score)
  local own, origin = get(IDS, id), string.format('%d-%d', math.floor(score), score % 1 * 2048)
  if own and not own.job then
    change(IDS, id, {}, { last = origin })
  end
end

local function is_overtaken(job, id, origin, entry)
  local own, outcome = get(IDS, id) or {}, read_result(id)
  local state = outcome and outcome.state or string.match(own.ended or '', '^%a+') or 'dead'
  local later = call('ZRANGE', P .. 'dead:ids', '(' .. id .. '\n' .. entry,
    '(' .. id .. '\v', 'BYLEX', 'LIMIT', 0, 1)[1]
  if own.job then
    return is_before(origin, own.job) and own.kind == kind_of(job)
  end
  return later or state ~= 'dead' and (not outcome or kind_of(outcome) == kind_of(job))
end

local function move_dead(member)
  local name, entry = string.match(member, '^(.*)\n(.*)$')
  local found = call('XRANGE', P .. 'dead', entry, entry)[1]
  if not found or found[2][2] ~= name then
    return
  end
  local origin, job, own = found[2][4], by_name(found[2], 11), { state = 'dead', entry = entry }
  if name ~= origin then
    own.kind, own.is_overtaken = kind_of(job), is_overtaken(job, name, origin, entry) and true or nil
    call('ZADD', P .. 'jobs:by_id', 0, name .. '\ndead\n' .. sortable(origin))
    if not own.is_overtaken and (get(IDS, name) or {}).ended then
      change(IDS, name, {}, { last = origin })
    end
  end
  call('HSETNX', JOBS, origin, cmsgpack.pack(own))
end

local function move_key(index)
  for _, key in ipairs(call('SRANDMEMBER', index, 20)) do
    local active, line = P .. 'active:' .. key, P .. 'line:' .. key
    for _, origin in ipairs(call('SRANDMEMBER', active, 50)) do
      local state = (get(JOBS, origin) or { state = 'queued' }).state
      if state ~= 'held' then
        call('ZADD', line, 0, state == 'queued' and 'a' .. origin or 'p' .. sortable(origin))
      end
      call('SREM', active, origin)
    end
    if call('EXISTS', active) == 0 then
      call('ZADD', P .. 'lines', call('ZLEXCOUNT', line, '[h', '(i'), key)
      call('ZADD', TIMERS, NOW, 'refill:' .. key)
      call('DEL', P .. 'held:' .. key, P .. 'front:' .. key)
      call('SREM', index, key)
    end
  end
end

local function move_cancel(origin, entry)
  ask(origin, entry, 'cancel ' .. entry)
end

local function move_replaced(origin)
  local job, entry = read_job(origin)
  if job and job.id then
    change(IDS, job.id, { kind = kind_of(job) }, { earlier = origin })
    ask(origin, entry, 'replace')
    local successor = get(IDS, job.id).job
    if successor then
      change_job(successor, { has_predecessor = true })
    end
  end
end

-- `notes` stays, so this step keeps a cursor. Each job that has a note gets a stored state.
local function visit_notes()
  local cursor, visited = call('HGET', RUNTIME, 'migrating'), 0
  repeat
    local page = call('HSCAN', P .. 'notes', cursor, 'COUNT', 10)
    for i = 1, #page[2], 2 do
      local kind, origin = string.match(page[2][i], '^(%a+):(%d+%-%d+)$')
      if kind == 'replaced' then
        move_replaced(origin)
        call('HDEL', P .. 'notes', page[2][i])
      elseif kind then
        change_job(origin, {})
      end
      visited, bytes = visited + 1, bytes + #page[2][i + 1]
    end
    cursor = page[1]
  until cursor == '0' or visited >= PORTION or bytes >= MAX_BYTES
  call(cursor == '0' and 'HDEL' or 'HSET', RUNTIME, 'migrating', cursor == '0' and 'migrating' or cursor)
end

local function move_log(origin, log)
  bytes = bytes + #log
  call('HSET', P .. 'notes', origin, log)
  change_job(origin, {})
end

local function move_suspect(entry, size)
  local job = read_entry(entry)
  if job then
    change_job(job._record and job._origin or entry, { crash_group = size + 0 })
  end
end

local function move_waiters(id)
  local key, origin = P .. 'waiters:' .. id, (get(IDS, id) or {}).job
    or string.match(id, '^%d%d%d%d%d%d%d%d%d%d%d%d%d%-%d+$')
  local name = call('SRANDMEMBER', key)
  if name then
    local member = table.concat({ id, origin and sortable(origin) or '', '', name }, '\n')
    call('ZADD', P .. 'waiters', 0, member)
    if not origin then
      call('ZADD', TIMERS, NOW + 30 * DAY, 'waiter:' .. member)
    end
    call('SREM', key, name)
    return 'again'
  end
end

local function move_results(member, expiry)
  local ids = string.match(member, '\n(.*)$')
  local count = select(2, string.gsub(ids, '\n', '')) + 1
  add_expiry('results', expiry, ids, count)
end

local function move_sized(kind)
  return each_member(function(member, expiry)
    local size, lines = string.match(member, '^(%d+)\n(.*)$')
    add_expiry(kind, expiry, lines, size + 0)
  end)
end

local function move_check(origin, time)
  call('ZADD', TIMERS, time, 'children:' .. origin)
end

-- An entry keeps its id, since that is in the receipt of a delivery that may be under way.
local function move_messages(key)
  for _ = 1, PORTION do
    local found = bytes < MAX_BYTES and call('XRANGE', key, '-', '+', 'COUNT', 1)[1]
    if found then
      local fields = found[2]
      local is_job = fields[1] == '_queue'
      local message = is_job and cmsgpack.pack({ kind = 'job', fields = { unpack(fields, 3) } }) or fields[6]
      local last = call('XREVRANGE', P .. 'outgoing', '+', found[1], 'COUNT', 1)[1]
      call('XADD', P .. 'outgoing', last and '*' or found[1], 'to', fields[2], 'kind', is_job and 'job' or fields[4],
        'message', message)
      call('ZADD', TIMERS, NOW, 'relay:')
      bytes = bytes + #message + call('XDEL', key, found[1])
    end
  end
  if call('XLEN', key) == 0 then
    call('DEL', key)
  end
end

-- Signals move to the job's inbox, also those that waits have taken, since its next run takes them again.
local function move_journal(origin, size)
  local key, cursor = P .. 'journal:' .. origin, '0'
  repeat
    local page = call('HSCAN', key, cursor, 'COUNT', 20)
    for i = 1, #page[2], 2 do
      local field, value = page[2][i], page[2][i + 1]
      local kind, name, count = string.match(field, '^(%a+):([^\t]*)\t?(%d*)$')
      if kind == 'signal' then
        local member = name .. '\t' .. sortable('0-0') .. sortable('0-' .. count) .. '\t' .. value
        call('HINCRBY', P .. 'received:' .. origin, 'bytes', #member * call('ZADD', P .. 'inbox:' .. origin, 0, member))
      elseif kind == 'from' then
        call('HSET', P .. 'received:' .. origin, '\t' .. name, name)
      end
      if kind == 'signal' or kind == 'from' or kind == 'signals' then
        bytes = bytes + #value + 200 * call('HDEL', key, field)
        if bytes >= MAX_BYTES then
          return 'again'
        end
      end
    end
    cursor, bytes = page[1], bytes + 50 * #page[2]
  until cursor == '0'
  local own = get(JOBS, origin) or {}
  local has_begun = call('EXISTS', key) == 1 or own.state == 'suspended'
  if own.is_overtaken then
    call('DEL', P .. 'inbox:' .. origin, P .. 'received:' .. origin)
    return call('ZADD', TIMERS, NOW, 'erase:' .. origin)
  end
  local has_inbox = call('EXISTS', P .. 'inbox:' .. origin) == 1
  change_job(origin, { has_journal = has_begun or nil, has_inbox = has_inbox or nil })
  call_with(has_begun and { 'bytes', size } or {}, 'HSET', key)
end

local function nothing() end

-- Journals are last, because a child on another queue reports to its parent as soon as that has a size.
local STEPS = {
  { 'scheduled', move_timed('scheduled') }, { 'suspended', move_timed('suspended') }, { 'parked', move_held },
  { 'retrying', each_member(nothing) }, { 'moved', each_field(move_entry) }, { 'ids', each_field(move_id) },
  { 'ended', each_field(move_ending) }, { 'ended:until', each_member(nothing) }, { 'marks', each_field(move_mark) },
  { 'replaced', each_member(move_replacement) }, { 'dead:ids', each_member(move_dead) }, { 'keys', move_key },
  { 'cancels', each_field(move_cancel) }, { 'logs', each_field(move_log) }, { 'suspects', each_field(move_suspect) },
  { 'waited', each_member(move_waiters) }, { 'results', each_member(move_results) },
  { 'outputs', move_sized('outputs') }, { 'archive', move_sized('history') }, { 'inquiries', each_member(move_check) },
  { 'outbox', move_messages }, { 'journals', each_field(move_journal) },
}

local function next_step()
  if call('TYPE', P .. 'state').ok == 'hash' then
    return split_state
  end
  for _, step in ipairs(STEPS) do
    if call('EXISTS', P .. step[1]) == 1 then
      return step[2], P .. step[1]
    end
  end
  return call('HEXISTS', RUNTIME, 'migrating') == 1 and visit_notes
end

local step, key = next_step()
if not step then
  return 'done'
end
return not cmsgpack.unpack(ARGV[1]).only_asks and step(key) or 'more'
