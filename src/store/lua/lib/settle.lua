-- Applies what a worker has decided about its jobs. Each step is a verb, an entry and a delivery
-- count, followed by the arguments that its verb names below. Two verbs come before another step
-- for the same entry, and give true if they have taken its place.

local function body_of(entry)
  local job = read_entry(entry)
  if not job then
    count('destroyed')
    remove(entry)
  end
  return job
end

local function park(job, due, record, keep_checkpoint)
  if job and is_cancelled(job) then
    finish_cancelled(job, record)
  elseif job then
    clear_notes(job.origin, keep_checkpoint)
    schedule(job, due, record)
  end
end

local function succeed_plain(entry, outcome, ttl)
  publish(entry, entry, 'succeeded', outcome, ttl)
  remove(entry)
  breaker_success()
end

-- The entries whose failure the breaker took upon itself.
local spared = {}

local VERBS = {
  -- A success that needs nothing from its entry: result_ttl, outcome.
  done = function(entry, _, at)
    succeed_plain(entry, ARGV[at + 1], tonumber(ARGV[at]))
  end,
  -- Any ending: result_ttl, outcome, state, id, record.
  finish = function(entry, _, at)
    local ttl, outcome, state, id, record = unpack(ARGV, at, at + 4)
    -- If the body was deleted from outside, the outcome is still worth keeping.
    local job = read_entry(entry) or { entry = entry, origin = entry, fields = {}, first = 1, id = id }
    finish(job, state, outcome, tonumber(ttl), record)
    if state == 'succeeded' then
      breaker_success()
    end
  end,
  -- A job that is not due yet: time, record.
  delay = function(entry, _, at)
    park(body_of(entry), ARGV[at], ARGV[at + 1], true)
  end,
  -- A failed attempt: delay, record.
  retry = function(entry, _, at)
    count('retried')
    park(body_of(entry), NOW + ARGV[at], ARGV[at + 1], false)
  end,
  -- delay, record.
  snooze = function(entry, _, at)
    count('snoozed')
    park(body_of(entry), NOW + ARGV[at], ARGV[at + 1], true)
  end,
  -- A snooze that may hold the whole queue: delay, record.
  throttle = function(entry, _, at)
    count('snoozed')
    local job = body_of(entry)
    if job and speaks_for_queue(job) then
      count('throttled')
      hold_for(tonumber(ARGV[at]))
    end
    park(job, NOW + ARGV[at], ARGV[at + 1], true)
  end,
  -- A valid job with `after_batch`, read for the first time.
  seal = function(entry)
    local job = body_of(entry)
    if job and is_cancelled(job) then
      finish_cancelled(job)
    elseif job and is_sealed(job.after_batch) then
      finish_cancelled(job, nil, 'its batch was sealed already')
    elseif job then
      seal_batch(job)
    end
  end,
  back = function(entry, deliveries)
    local job = in_use('cancels') and read_entry(entry)
    if job and is_cancelled(job) then
      finish_cancelled(job)
    else
      hand_back(entry, deliveries)
    end
  end,
  -- Before a failed attempt: the delay and record to use instead, if the upstream is down.
  spare = function(entry, _, at)
    if breaker_failure() then
      append(spared, entry)
      count('snoozed')
      park(body_of(entry), NOW + ARGV[at], ARGV[at + 1], false)
      return true
    end
  end,
  -- Before a success: the number of arguments, and then its follow-up jobs.
  follow = function(entry, _, at)
    local obstacle = add_follow_ups(read_entry(entry) or {}, at + 1, at + ARGV[at])
    local job = obstacle and body_of(entry)
    if job then
      local outcome = bare_outcome(job.id, 'dead', attempts_spent(job.record) + 1, obstacle)
      finish(job, 'dead', outcome, input.keep.result_ttl, job.record or NO_RECORD)
    end
    return obstacle
  end,
}
local ARITY = { done = 2, finish = 5, delay = 2, retry = 2, snooze = 2, throttle = 2, seal = 0, back = 0, spare = 2 }

-- Gives the entries whose settlement was refused because the worker no longer holds them.
local function settle()
  local refused = {}
  if excess_results > 0 then
    -- A little more, so that the next exchanges can take the short cut again.
    drop_results(excess_results + math.floor(input.keep.max_results / 1000))
  end
  if is_settled then
    return refused
  end
  local holds = fence_of(input.consumer, input.settle.first, input.settle.last, input.settle.size)
  for i = HEADER + 1, HEADER + input.plain do
    if holds(ARGV[i], 1) then
      succeed_plain(ARGV[i], ARGV[input.plain + i], input.plain_ttl)
    else
      append(refused, ARGV[i])
    end
  end
  local at, skip = HEADER + 2 * input.plain + 1, false
  while at <= #ARGV do
    local verb, entry, deliveries = ARGV[at], ARGV[at + 1], ARGV[at + 2]
    if skip then
      skip = false
    elseif holds(entry, deliveries) then
      skip = VERBS[verb](entry, deliveries, at + 3)
    else
      append(refused, entry)
      skip = verb == 'spare' or verb == 'follow'
    end
    at = at + 3 + (ARITY[verb] or ARGV[at + 3] + 1)
  end
  flush()
  return refused
end
