-- Cancels some of a queue's unfinished jobs. A pass goes through the parked ones and then the stream, so
-- that no job's end lets another through.
--
-- Inputs  running: 'leave', 'cancel' to have their workers stop them, or 'abandoned' to end them here;
--         up_to, the last origin to cancel; pass, as the last call gave it. The first call has neither.
--         key, to cancel only that key's jobs
-- Reply   {how many were cancelled, how many running jobs were seen, up_to, pass or nil at its end}

local context, entry_id = use('context'), use('entry_id')
local call, input, STATE = redis.call, context.input, context.prefix .. 'state'

-- A million outcomes should not take the place of the jobs for long.
local OUTCOME_TTL = 60000
local HOLD = 500

local position, last_added = use('admission').position(), use('backlog').last_added()
local up_to, scan, after, pass_end = input.up_to, '0', '', last_added
-- A stream that was deleted from outside has forgotten its last entry.
up_to = up_to or call('EXISTS', context.stream) == 1 and last_added or context.now .. '-0'
if input.pass then
  scan, after, pass_end = string.match(input.pass, '^(%d*) (%S*) (%S+)$')
end
local cancelled, running, is_spent = 0, 0, use('walk').allowance(200)

local function visit(job)
  if entry_id.before(up_to, job.origin) or input.key and job.key ~= input.key then
    return is_spent(job.fields)
  end
  local how = { state = 'cancelled', reason = input.key and 'its key was cleared' or 'its queue was cleared' }
  how.ttl = math.min(use('retention').result_ttl, OUTCOME_TTL)
  if use('withdraw').finish(job, position, how) then
    cancelled = cancelled + 1
  elseif input.running == 'abandoned' then
    use('endings').finish(job, how)
    cancelled = cancelled + 1
  else
    running = running + 1
    if input.running == 'cancel' then
      call('HSET', context.prefix .. 'cancels', job.origin, job.entry)
    end
  end
  return is_spent(job.fields)
end

local function visit_parked()
  local has_enough = false
  repeat
    local page = call('HSCAN', context.prefix .. 'parked', scan, 'COUNT', use('walk').PAGE)
    for i = 1, #page[2], 2 do
      -- It may have been let through since the page was read.
      local job = use('place').read_parked(page[2][i])
      has_enough = job and visit(job) or has_enough
    end
    scan = page[1] ~= '0' and page[1] or ''
  until scan == '' or has_enough or is_spent({})
  return scan .. '  ' .. pass_end
end

local function visit_stream()
  local last = use('walk').stream(context.stream, false, after ~= '' and '(' .. after or '-', pass_end, function(found)
    return visit(use('entry').describe(found[1], found[2]))
  end)
  return last and ' ' .. last .. ' ' .. pass_end
end

local pass
if scan ~= '' then
  pass = visit_parked()
else
  pass = visit_stream()
end
-- Workers would otherwise start the jobs that are next to be cancelled.
if not input.key and pass and (cancelled > 0 or not input.up_to) then
  call('HSET', STATE, 'hold_until', math.max(use('state').hold_until, context.now + HOLD))
end
return { cancelled, running, up_to, pass }
