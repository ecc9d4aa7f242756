-- Cancels the job with an origin, or all the unfinished jobs with an id.
--
-- Inputs  id; forget, to leave no outcome and to leave a running job alone
-- Reply   {'cancelled'}; {'stopping'} if one is running or cleans up; {'ended', outcome}; {'unknown'}; or BEHIND

local context, find, ids, requests = use('context'), use('find'), use('ids'), use('requests')
local input = context.input

if not use('admission').catch_up_with(input.id) then
  return use('admission').BEHIND
end

local own, answer = ids.get(input.id), nil

local function cancel(origin)
  local job = origin and find.unfinished(origin)
  if not job then
    return
  elseif job.replaces then
    -- A worker that has it is only checking it.
    use('endings').finish(job, requests.cancellation(job))
  elseif not requests.end_or_ask(job, requests.cancellation(job), not input.forget and 'cancel') then
    answer = 'stopping'
    return
  end
  answer = answer or 'cancelled'
  if input.forget then
    local name = ids.get(job.id).last == origin and job.id or origin
    use('archive').delete_journal(origin)
    use('expiries').delete('results', use('results').PREFIX, name)
    use('expiries').delete('history', use('archive').PREFIX, name)
    ids.forget_ending(job.id, origin)
  end
end

-- The newest successor takes the id before it is cancelled, so that the id is left with its outcome.
local successors = own.has_successors and use('id_index').first(input.id, 'successor', 200) or {}
for i, origin in ipairs(successors) do
  local job = find.unfinished(origin)
  if context.bytes > 2 * context.max_bytes and i > 1 then
    break
  elseif not job then
    use('claims').forget_deleted(input.id)
    ids.save({ input.id })
  elseif origin ~= ids.newest(input.id) or use('replacing').take_over(job) then
    use('endings').finish(job, requests.cancellation(job))
    answer = 'cancelled'
  end
end
if own.has_successors then
  return use('admission').BEHIND
end
cancel(own.job or use('entry_id').is_valid(input.id) and input.id)
cancel(own.earlier)

local outcome = not answer and not input.forget and ids.last_outcome(input.id)
return outcome and { 'ended', outcome } or { answer or 'unknown' }
