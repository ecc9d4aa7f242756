-- Acts on the timers that are due (queues/lua/modules/timers.lua).
--
-- Inputs  answers, to the questions of the last call (modules/expiry.lua)
-- Reply   {ms until there is more to do or -1, how many jobs were queued, questions, 1 if messages have
--         to be relayed}

local context, expiry, isolate, timers = use('context'), use('expiry'), use('isolate'), use('timers')
local call, NOW = redis.call, context.now

-- Until then messages are left to the process that was told of them.
local RELAY_WAIT = 1000

local promoted, has_messages, erasures = 0, false, 0

local ACTIONS = { expire = expiry.ask_about, deadline = expiry.reach_deadline }

function ACTIONS.promote()
  promoted = use('promotion').run('-inf', NOW)
  local next_due = use('promotion').first_due()
  if next_due < timers.NEVER then
    timers.set('promote:', next_due)
  end
end

function ACTIONS.resume(time)
  local count = use('promotion').run(time, time)
  promoted = promoted + count
  if count > 0 then
    timers.set('resume:' .. time, NOW)
  end
end

function ACTIONS.refill(key)
  use('key_limit').refill({ key })
end

function ACTIONS.children(origin)
  use('child_checks').take_turn(origin)
end

function ACTIONS.check(origin)
  isolate.try(use('child_checks').ask, origin)
end

function ACTIONS.erase(origin)
  erasures = erasures + 1
  if erasures > 4 then
    timers.set('erase:' .. origin, NOW)
  else
    isolate.try(use('retiring').go_on, origin)
  end
end

function ACTIONS.stop(origin)
  isolate.try(use('clean_up').stop_children, origin)
end

function ACTIONS.tell(range)
  use('waiters').tell_rest(range)
end

function ACTIONS.waiter(member)
  use('waiters').remove(member)
end

function ACTIONS.relay()
  has_messages = call('XLEN', context.prefix .. 'outgoing') > 0
  if has_messages then
    timers.set('relay:', NOW + RELAY_WAIT)
  end
end

local function fire(name)
  local kind, subject = string.match(name, '^(%a+):(.*)$')
  if call('ZREM', timers.KEY, name) == 1 then
    local succeeded, fault = pcall(ACTIONS[kind], subject)
    if not succeeded then
      timers.set(name, NOW + RELAY_WAIT)
      error(type(fault) == 'table' and fault or { err = fault })
    end
  end
end

for _, answer in ipairs(context.input.answers) do
  expiry.take_answer(answer)
end
-- However many other timers are overdue, they delay no job.
if (tonumber(call('ZSCORE', timers.KEY, 'promote:')) or math.huge) <= NOW then
  fire('promote:')
end
context.bytes = 0
for _, name in ipairs(call('ZRANGE', timers.KEY, '-inf', NOW, 'BYSCORE', 'LIMIT', 0, 200)) do
  if context.bytes <= context.max_bytes and name ~= 'promote:' then
    fire(name)
  end
end

local next_due = expiry.questions[1] and NOW or call('ZRANGE', timers.KEY, 0, 0, 'WITHSCORES')[2]
return { next_due and math.max(next_due - NOW, 0) or -1, promoted, expiry.questions, has_messages and 1 or 0 }
