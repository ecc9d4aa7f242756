-- Cancels some of a queue's unfinished jobs. It goes through the stream, and then through the stored states.
-- A job that leaves the stream has one of those until it ends, so no job is missed by moving.
--
-- Inputs  running: 'leave', 'cancel' to have their workers stop them, or 'abandoned' to end them here;
--         up_to, the last origin to cancel; place, as the last call gave it. The first call has neither.
--         key, to cancel only that key's jobs
-- Reply   {how many were cancelled, how many running jobs were seen, up_to, place or nil at the end}

local context, entry_id, walk = use('context'), use('entry_id'), use('walk')
local call, input = redis.call, context.input

-- A million outcomes should not take the place of the jobs for long.
local OUTCOME_TTL = 60000
-- Workers would otherwise start the jobs that are next to be cancelled. It ends by itself, so a clear that
-- is cut off leaves nothing behind.
local HOLD = 500

-- A stream that was deleted from outside has forgotten its last entry.
local up_to = input.up_to
  or call('EXISTS', context.stream) == 1 and use('backlog').last_added() or context.now .. '-0'
local stage, cursor = string.match(input.place or 'admission:', '^(%a+):(.*)$')
local cancelled, running, is_spent = 0, 0, walk.allowance(200)

local function cleans_up(job)
  return (use('stored').get(job.origin) or {}).is_cancelled
end

local function visit(job)
  if entry_id.before(up_to, job.origin) or input.key and job.key ~= input.key then
    return is_spent(job.fields)
  end
  local how = { state = 'cancelled', reason = input.key and 'its key was cleared' or 'its queue was cleared' }
  how.ttl, how.cause = math.min(use('retention').result_ttl, OUTCOME_TTL), 'clear'
  local was_cancelled = cleans_up(job)
  -- A worker that has a new replacement is only checking it.
  if input.running == 'abandoned' or job.replaces then
    use('endings').finish(job, how)
  elseif not use('requests').end_or_ask(job, how, input.running == 'cancel' and 'cancel' or 'unstarted') then
    use('stored').keep(job.origin)
    running = running + (stage == 'stored' and 1 or 0)
    if was_cancelled or not cleans_up(job) then
      return is_spent(job.fields)
    end
  end
  cancelled = cancelled + 1
  return is_spent(job.fields)
end

local STAGES = {}

function STAGES.admission()
  return use('admission').catch_up(up_to) and 'stream:-' or 'admission:'
end

function STAGES.stream()
  local last = walk.stream(context.stream, false, cursor, up_to, function(found)
    return visit(use('entry').describe(found[1], found[2]))
  end)
  return last and 'stream:(' .. last or 'stored:0'
end

function STAGES.stored()
  local has_enough = false
  repeat
    local page = call('HSCAN', use('stored').KEY, cursor, 'COUNT', walk.PAGE)
    for i = 1, #page[2], 2 do
      local job = use('find').unfinished(page[2][i])
      has_enough = job and visit(job) or has_enough
    end
    cursor = page[1]
  until cursor == '0' or has_enough or is_spent({})
  return cursor ~= '0' and 'stored:' .. cursor
end

if input.key then
  use('key_state').hold(input.key, 'cleared_until', HOLD)
else
  call('HSET', context.runtime, 'cleared_until', context.now + HOLD)
end
if input.running == 'abandoned' then
  use('token').revoke_all()
end
local place = STAGES[stage]()
if not place and input.key then
  use('key_state').hold(input.key, 'cleared_until', 0)
  use('key_limit').refill({ input.key })
elseif not place then
  call('HDEL', context.runtime, 'cleared_until')
  use('wake').watcher()
end
return { cancelled, running, up_to, place }
