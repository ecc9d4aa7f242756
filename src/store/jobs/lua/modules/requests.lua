-- What has been asked of jobs that could not be ended at that moment, mostly because a worker had them. The
-- hash `requests` has it by origin:
--
--   cancel ENTRY   its worker is to stop it, and it does not run again
--   unstarted      it is cancelled, unless its worker has started it
--   replace        a later job with its id takes its place (replacing.lua)
--
-- Every way from a worker back to the queue goes through obey.lua, so no path can forget one.

local context, endings, group = use('context'), use('endings'), use('group')
local call, KEY = redis.call, context.prefix .. 'requests'

local requests = { KEY = KEY }

function requests.cancellation(job)
  return { state = 'cancelled', reason = 'cancelled by an operator', record = job.new_record, cause = 'cancel' }
end

function requests.is_cancelled(origin)
  return string.sub(call('HGET', KEY, origin) or '', 1, 6) == 'cancel'
end

-- Cancels a job that no handler is running. Gives false if it cleans up first.
function requests.cancel(job, how)
  if use('clean_up').begin(job, how.cause) then
    return false
  end
  endings.finish(job, how)
  return true
end

-- Ends a job in the way that `how` says (endings.lua). Gives false if it is running, and then leaves `request`, or if
-- it cleans up first. Without a request, it does not clean up.
function requests.end_or_ask(job, how, request)
  if request and (use('stored').get(job.origin) or {}).is_cancelled then
    return false
  elseif not group.is_running(job.entry) then
    return (request and requests.cancel or endings.finish)(job, how) ~= false
  elseif request then
    call(request == 'cancel' and 'HSET' or 'HSETNX', KEY, job.origin, request .. ' ' .. job.entry)
    context.exists.requests = true
    use('stored').keep(job.origin)
  end
  return false
end

function requests.ask_to_give_way(origin)
  if not requests.is_cancelled(origin) then
    call('HSET', KEY, origin, 'replace')
    context.exists.requests = true
    use('stored').keep(origin)
  end
end

-- The entries that workers are to stop.
function requests.entries_to_stop()
  local entries = {}
  for _, request in ipairs(call('HVALS', KEY)) do
    entries[#entries + 1] = string.match(request, '^cancel (.*)$')
  end
  return entries
end

-- The entries that workers are to hand back, if they have not started them.
function requests.entries_not_to_start()
  local entries = {}
  for _, request in ipairs(call('HVALS', KEY)) do
    entries[#entries + 1] = string.match(request, ' (.*)$')
  end
  return entries[1] and entries
end

return requests
