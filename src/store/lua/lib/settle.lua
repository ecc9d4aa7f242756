-- Applies what a worker has decided about its jobs. Each settlement is a verb, an entry and a
-- delivery count, followed by the arguments that its verb names below.

local function body_of(entry)
  local job = read_entry(entry)
  if not job then
    count('destroyed')
    remove(entry)
  end
  return job
end

local function park(entry, due, record, keep_checkpoint)
  local job = body_of(entry)
  if job then
    clear_notes(job.origin, keep_checkpoint)
    schedule(job, due, record)
  end
end

local VERBS = {
  -- A success that needs nothing from its entry: result_ttl, outcome.
  done = function(entry, _, at)
    publish(entry, entry, 'succeeded', ARGV[at + 1], tonumber(ARGV[at]))
    remove(entry)
  end,
  -- Any ending: result_ttl, outcome, state, id, record.
  finish = function(entry, _, at)
    local ttl, open, state, id, record = unpack(ARGV, at, at + 4)
    -- If the body was deleted from outside, the outcome is still worth keeping.
    local job = read_entry(entry) or { entry = entry, origin = entry, fields = {}, first = 1, id = id }
    finish(job, state, open, tonumber(ttl), record)
  end,
  -- A job that is not due yet: time, record.
  delay = function(entry, _, at)
    park(entry, ARGV[at], ARGV[at + 1], true)
  end,
  -- A failed attempt: delay, record.
  retry = function(entry, _, at)
    count('retried')
    park(entry, NOW + ARGV[at], ARGV[at + 1], false)
  end,
  -- delay, record.
  snooze = function(entry, _, at)
    count('snoozed')
    park(entry, NOW + ARGV[at], ARGV[at + 1], true)
  end,
  back = hand_back,
}
local ARITY = { done = 2, finish = 5, delay = 2, retry = 2, snooze = 2, back = 0 }

-- Gives the entries whose settlement was refused because the worker no longer holds them.
local function settle()
  local refused = {}
  if input.settle then
    local holds = fence_of(input.consumer, input.settle.first, input.settle.last, input.settle.size)
    local at = 2
    while at <= #ARGV do
      local verb, entry, deliveries = ARGV[at], ARGV[at + 1], ARGV[at + 2]
      if holds(entry, deliveries) then
        VERBS[verb](entry, deliveries, at + 3)
      else
        append(refused, entry)
      end
      at = at + 3 + ARITY[verb]
    end
    flush()
  end
  return refused
end
