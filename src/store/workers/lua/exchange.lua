-- A worker's one round trip: settles the jobs that have ended, then takes new ones.
--
-- Inputs  consumer, epoch, keep; settlements (settle.lua); token (token.lua); memory_full;
--         want, with the inputs of fetch.lua; expects_limits; serves, the worker's queues;
--         is_in_line, if it is among the idle workers (wake.lua); leaves_line;
--         has_read, if it has just read the stream itself, and asks_to_read, if it would like to (direct.lua);
--         reads_ahead, if it takes more than it has slots for
-- Reply   {report, jobs}. The report is a MessagePack map of: now; those of settle.lua; warnings;
--         has_posted (messages.lua); timer_at, a timer that the worker may not know of;
--         drained_at, the last entry read if there are no more; gate (gate.lua); is_watcher, if the
--         worker is in line; may_keep and may_read (direct.lua); is_open, if the worker may read ahead, and then
--         is_awaited, if someone waits for a job, and unwanted (requests.lua); cooldown, if there is a
--         breaker; is_shared, if there is a shared limit; throttled_handlers and paused_types (queue.lua);
--         duplicates (duplicates.lua)

local context, queue = use('context'), use('queue')
local input, limits = context.input, queue.limits
-- A table that grows is copied each time, even for a nil, so this one starts with room.
local report = { now = context.now, is_open = nil, may_keep = nil, may_read = nil, drained_at = nil, duplicates = nil,
  throttled_handlers = nil, warnings = nil, has_posted = nil, timer_at = nil }

-- A call that timed out can still arrive, after the worker has released what it knew nothing of. Jobs
-- that it took then would be stranded.
if (input.epoch or 0) < queue.epoch then
  return { cmsgpack.pack(report), {} }
end

local has_token = input.token and use('token').pass(input.consumer, input.token)
local settled = 0
if input.settlements then
  use('settle').all(input.settlements, report, has_token)
  for _, jobs in ipairs(input.settlements) do
    settled = settled + #jobs.entries
  end
end

report.is_open = not (queue.is_restricted or queue.throttled_handlers) or nil

local jobs = {}
if input.want then
  local fetch = use('fetch')
  local function take(allowed, ahead)
    report.drained_at = fetch.run(allowed, ahead or 0) or nil
    return #fetch.jobs
  end
  if queue.is_restricted then
    report.gate = use('gate').pass(input.want, settled > 0, take) or nil
  else
    take(input.want, report.is_open and input.ahead)
    report.may_read = input.asks_to_read and fetch.found_rooms_empty and fetch.last_read and use('direct').grant()
  end
  jobs = fetch.jobs
  if input.is_in_line and not jobs[1] then
    -- It may have been woken for a job that its producer has scheduled.
    local due = tonumber(redis.call('ZSCORE', context.prefix .. 'timers', 'promote:'))
    context.timer_at = due and math.min(due, context.timer_at or due) or context.timer_at
  end
  if report.drained_at or report.gate then
    report.is_watcher = use('wake').join_line(input.consumer, jobs[1], not report.gate and report.drained_at)
  elseif input.is_in_line then
    use('wake').leave_line(input.consumer)
  end
  -- Small jobs go as one value, which costs both sides less than several for each.
  jobs = fetch.bytes < 1000 * #jobs and cmsgpack.pack(jobs) or jobs
elseif input.leaves_line then
  use('wake').leave_line(input.consumer)
end
if input.has_read then
  report.may_keep = not (queue.is_restricted or queue.is_sorted)
  report.may_read = report.may_keep and queue.allows_direct
end
if input.reads_ahead then
  report.is_awaited = context.has_key('waiters') or nil
  report.unwanted = context.has_key('requests') and use('requests').entries_not_to_start() or nil
end

if queue.is_restricted then
  if settled > (input.want and #use('fetch').jobs or 0) then
    use('wake').limited_workers()
  end
  local breaker = limits.breaker or limits.key_breaker
  report.cooldown = breaker and breaker.cooldown_ms or nil
  report.is_shared, report.paused_types = limits.shared and true or nil, queue.paused_types
end
report.duplicates = queue.unlogged and use('duplicates').take_unlogged(queue.unlogged)
report.throttled_handlers = queue.throttled_handlers
report.warnings, report.has_posted, report.timer_at = context.warnings, context.has_posted, context.timer_at
return { cmsgpack.pack(report), jobs }
