-- Jobs that a handler enqueues on the condition that it succeeds. They are added in the script that
-- records the success, so they exist exactly when it does.
--
-- Each comes as {queue, first, last}, where its names and values are ARGV[first] to ARGV[last].

local context, isolate = use('context'), use('isolate')
local call = redis.call

local follow_ups = {}

-- Takes added entries out again. No other client has seen them.
local function undo(added)
  for _, job in ipairs(added) do
    call('XDEL', job.stream, job.entry)
    if not job.is_posted then
      isolate.try(call, 'HINCRBY', job.stream .. ':runtime', 'removed', 1)
    end
    if job.has_joined then
      use('batches').leave(job.batch, job.origin)
    end
  end
end

local function add(follow_up, parent_batch, has_left, added)
  local fields = { unpack(ARGV, follow_up[2], follow_up[3]) }
  for i = 1, has_left and #fields or 0, 2 do
    if fields[i] == 'batch' and fields[i + 1] == parent_batch then
      fields[i + 1] = ''
    end
  end
  local messages, stream = use('messages'), use('stream').of(follow_up[1])
  if not messages.can_reach(stream) then
    local entry = messages.post(follow_up[1], { kind = 'job', fields = fields })
    return table.insert(added, { stream = messages.KEY, entry = entry, is_posted = true })
  end
  local job = use('entry').describe(messages.add_jobs(stream, { fields })[1], fields)
  job.stream, added[#added + 1] = stream, job
  -- Its parent may be the batch's last member, and would close it before this entry is read.
  if job.batch and stream == context.stream then
    use('batches').join(job.batch, job.origin)
    job.has_joined = true
  end
end

-- Adds all of one parent's, or none. Gives a function that takes them back, or nil and the reason.
local function add_all(list, origin, batch)
  local added, queue = {}, nil
  local succeeded, reason = isolate.try(function()
    -- A replayed member has left its batch, and its follow-ups must not open that again.
    local has_left = batch and not use('batches').has_member(batch, origin)
    for _, follow_up in ipairs(list) do
      queue = follow_up[1]
      add(follow_up, batch, has_left, added)
    end
  end)
  if succeeded then
    return function() undo(added) end
  end
  undo(added)
  return nil, 'its follow-up jobs cannot be added' .. (queue and ' to queue ' .. queue or '') .. ', because ' .. reason
end

-- Finishes the jobs whose follow-ups can be added. The others are dead, with the reason.
function follow_ups.finish_parents(jobs, report)
  local undos, failed = {}, {}
  -- They come after their parent's end, so they can have an id that it frees.
  context.last_before_follow_ups = context.last_before_follow_ups or jobs.ids and use('backlog').last_added()
  for i, entry in ipairs(jobs.entries) do
    local list, reason = jobs.follow_ups[i], nil
    if list then
      local origin = jobs.origins and jobs.origins[i] or entry
      undos[entry], reason = add_all(list, origin, jobs.batches and jobs.batches[i])
    end
    local job = reason and use('entry').read(entry)
    if job then
      local attempts = use('record').read(job.record).attempts + 1
      use('endings').finish(job, { state = 'dead', reason = reason, attempts = attempts })
      failed[i], report.failed = true, report.failed or {}
      table.insert(report.failed, { job.id, reason })
    end
  end
  jobs = use('columns').without(jobs, failed)
  if not jobs then
    return
  end
  local has_ended, fault = pcall(use('finish').all, jobs)
  if not has_ended then
    -- The worker will send these again.
    for entry, take_back in pairs(undos) do
      if use('group').row(entry) then
        take_back()
      end
    end
    error(type(fault) == 'table' and fault or { err = fault })
  end
end

return follow_ups
