-- How many jobs may start now. Running jobs are counted in the pending lists, so no slot can leak.

local context, queue, group = use('context'), use('queue'), use('group')
local call, STREAM, limits = redis.call, context.stream, queue.limits

local gate = {}

local UNTIL_WOKEN = -1
-- A worker that a limit turns away asks again with every heartbeat, so an older mark is a dead one's.
local STARVED_TTL = 3000
-- How long a slot is left to another queue's worker.
local YIELD = 20

local function breaker_open_until()
  return limits.breaker and use('breaker').open_until()
end

local function free_slots()
  local free = limits.limit and limits.limit - group.running(STREAM) or math.huge
  if limits.shared then
    local running = 0
    for _, name in ipairs(limits.shared.queues) do
      -- A key that is not a stream has no running jobs.
      local is_readable, theirs = use('isolate').try(group.running, use('stream').of(name))
      running = running + (is_readable and theirs or 0)
    end
    free = math.min(free, limits.shared.limit - running)
  end
  if breaker_open_until() then
    -- One job at a time finds out whether the upstream is back.
    free = math.min(free, 1 - group.running(STREAM))
  end
  return math.max(free, 0)
end

-- If no job at all may start, gives for how many milliseconds.
local function closed_for()
  -- In the second case Redis has lost its data, and the worker has yet to declare the limits again.
  if queue.is_paused or context.input.expects_limits and not queue.is_declared then
    return UNTIL_WOKEN
  end
  local opens_at = math.max(queue.hold_until, queue.cleared_until, breaker_open_until() or 0)
  return opens_at > context.now and opens_at - context.now
end

local function yield_to(stream, running)
  local starved_at = tonumber(call('HGET', stream .. ':runtime', 'starved'))
  local theirs = starved_at and context.now - starved_at < STARVED_TTL and group.running(stream)
  if theirs and theirs <= running and call('XLEN', stream) > theirs then
    call('HDEL', stream .. ':runtime', 'starved')
    call('HSET', STREAM .. ':runtime', 'starved', context.now)
    use('wake').watcher(stream)
    return true
  end
end

-- A worker that frees a shared slot would always be first to take it again. So it leaves the slot to
-- a queue that it does not serve, if that one is waiting and has no more running. Gives true if so.
local function yield_to_sibling()
  local serves, running = {}, group.running(STREAM)
  for _, name in ipairs(context.input.serves or {}) do
    serves[name] = true
  end
  for _, name in ipairs(limits.shared.queues) do
    local stream = use('stream').of(name)
    if stream ~= STREAM and not serves[name] then
      local succeeded, yielded = use('isolate').try(yield_to, stream, running)
      if succeeded and yielded then
        return true
      end
    end
  end
  return false
end

-- Calls `take` with how many of `want` may start, and expects how many did. If a limit was reached,
-- gives the milliseconds until it is worth asking again, or -1 for when the worker is woken.
function gate.pass(want, has_settled, take)
  local closed = closed_for()
  if closed or has_settled and limits.shared and yield_to_sibling() then
    return closed or YIELD
  end
  local slots, rate = free_slots(), limits.rate and use('rate')
  local tokens = rate and rate.allowance() or math.huge
  local allowed = math.min(want, slots, tokens)
  local started = allowed > 0 and take(allowed) or 0
  if rate then
    rate.spend(started)
  end
  if started >= want then
    return false
  elseif started >= slots then
    call('HSET', STREAM .. ':runtime', 'starved', context.now)
    return UNTIL_WOKEN
  end
  return started >= tokens and select(2, rate.allowance())
end

return gate
