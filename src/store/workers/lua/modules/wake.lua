-- Waking idle workers, at a cost that does not grow with their number.
--
-- The sorted set `idle` lines up the workers that have slots which they could not fill. Only the first
-- two, the watchers, wait for the stream and for `wake`. Each of the others waits for its own
-- `wake:NAME`, and is called when it moves up.

local context = use('context')
local call, IDLE = redis.call, context.prefix .. 'idle'

local wake = {}
local woken = {}

-- Wakes a queue's watchers, for work that no XADD announces.
function wake.watchers(stream)
  stream = stream or context.stream
  if not woken[stream] then
    woken[stream] = true
    call('XADD', stream .. ':wake', 'MAXLEN', '1', '*', 'wake', '1')
  end
end

-- Changes the line with a command, and calls those who move up. Gives whether `caller` is a watcher.
local function change_line(caller, ...)
  local before = call('ZRANGE', IDLE, '0', '1')
  call(...)
  local after = call('ZRANGE', IDLE, '0', '1')
  for _, name in ipairs(after) do
    if name ~= caller and name ~= before[1] and name ~= before[2] then
      local own = context.prefix .. 'wake:' .. name
      call('XADD', own, 'MAXLEN', '1', '*', 'wake', '1')
      call('PEXPIRE', own, '60000')
    end
  end
  return after[1] == caller or after[2] == caller
end

-- A worker that has just taken jobs goes to the back, so that jobs spread over the fleet.
function wake.join_line(worker, took_jobs)
  if took_jobs then
    return change_line(worker, 'ZADD', IDLE, context.now_us, worker)
  end
  return change_line(worker, 'ZADD', IDLE, 'NX', context.now_us, worker)
end

function wake.leave_line(worker)
  change_line(worker, 'ZREM', IDLE, worker)
end

-- Replaces watchers that have died. Gives whether `worker` is one.
function wake.check_watchers(worker)
  local watchers = call('ZRANGE', IDLE, '0', '1')
  for _, name in ipairs(watchers) do
    if name ~= worker and (tonumber(call('ZSCORE', context.prefix .. 'workers', name)) or 0) < context.now then
      return change_line(worker, 'ZREM', IDLE, name)
    end
  end
  return watchers[1] == worker or watchers[2] == worker
end

-- Slots have come free, and the worker that had them is not using them. Wakes the workers that a limit
-- turned away, if there are any.
function wake.limited_workers()
  local limits = use('queue').limits
  local function wake_if_starved(stream)
    if call('HDEL', stream .. ':runtime', 'starved') == 1 then
      wake.watchers(stream)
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
