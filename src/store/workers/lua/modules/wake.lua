-- Waking idle workers, at a cost that does not grow with their number.
--
-- The sorted set `idle` lines up the workers that have slots which they could not fill. Only the first,
-- the watcher, waits for the stream and for `wake`. Each of the others waits for its own
-- `wake:NAME`, and is called when it moves up.

local context = use('context')
local call, IDLE = redis.call, context.prefix .. 'idle'

local wake = {}
local woken = {}

-- Wakes a queue's watcher, for work that no XADD announces.
function wake.watcher(stream)
  stream = stream or context.stream
  if not woken[stream] then
    woken[stream] = true
    call('XADD', stream .. ':wake', 'MAXLEN', '1', '*', 'wake', '1')
  end
end

local function first()
  return call('ZRANGE', IDLE, '0', '0')[1]
end

-- Changes the line with a command, and calls the worker that moves up. With `drained_at`, that one need not ask
-- for jobs before it watches. Gives whether `caller` is the watcher.
local function change_line(caller, drained_at, ...)
  local before = first()
  call(...)
  local after = first()
  if after and after ~= caller and after ~= before then
    local own = context.prefix .. 'wake:' .. after
    call('XADD', own, 'MAXLEN', '1', '*', 'wake', drained_at or '1')
    call('PEXPIRE', own, '60000')
  end
  return after == caller
end

-- A worker that has just taken jobs goes to the back, so that jobs spread over the fleet.
function wake.join_line(worker, took_jobs, drained_at)
  if took_jobs then
    return change_line(worker, drained_at, 'ZADD', IDLE, context.now_us, worker)
  end
  return change_line(worker, drained_at, 'ZADD', IDLE, 'NX', context.now_us, worker)
end

function wake.leave_line(worker)
  change_line(worker, nil, 'ZREM', IDLE, worker)
end

-- Replaces a watcher that has died, or that leaves jobs waiting. Gives whether `worker` is the watcher.
function wake.check_watcher(worker, has_waiting)
  local name = first()
  if not name or name == worker then
    return name == worker
  elseif (tonumber(call('ZSCORE', context.prefix .. 'workers', name)) or 0) < context.now then
    return change_line(worker, nil, 'ZREM', IDLE, name)
  end
  return has_waiting and change_line(worker, nil, 'ZADD', IDLE, context.now_us, name)
end

-- Slots have come free, and the worker that had them is not using them. Wakes the workers that a limit
-- turned away, if there are any.
function wake.limited_workers()
  local limits = use('queue').limits
  local function wake_if_starved(stream)
    if call('HDEL', stream .. ':runtime', 'starved') == 1 then
      wake.watcher(stream)
    end
  end
  if limits.shared then
    for _, queue in ipairs(limits.shared.queues) do
      use('isolate').try(wake_if_starved, use('stream').of(queue))
    end
  elseif limits.limit or limits.breaker then
    wake_if_starved(context.stream)
  end
end

return wake
