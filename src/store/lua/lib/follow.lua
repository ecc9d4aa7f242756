-- Jobs that a handler enqueues on the condition that it succeeds. They are added in the script that
-- records the success, so they exist exactly when it does.
--
-- From ARGV[at] to ARGV[last], each is its queue, its number of values, and those values.

local function read_follow_ups(at, last)
  local jobs = {}
  while at <= last do
    local size = tonumber(ARGV[at + 1])
    local job = { queue = ARGV[at], stream = stream_of(ARGV[at]), fields = { unpack(ARGV, at + 2, at + 1 + size) } }
    append(jobs, job)
    -- On a cluster another queue is out of reach. store/outbox.rs carries the job over.
    if input.cluster and job.stream ~= STREAM then
      job.stream, job.fields = key('outbox'), { '_queue', job.queue, unpack(job.fields) }
    end
    at = at + 2 + size
  end
  return jobs
end

-- Adds all of them, or none and gives the reason.
local function add_follow_ups(parent, at, last)
  local jobs = read_follow_ups(at, last)
  for _, job in ipairs(jobs) do
    local kind = call('TYPE', job.stream).ok
    if kind ~= 'stream' and kind ~= 'none' then
      return 'its follow-up jobs cannot be added, because the key ' .. job.stream .. ' holds a ' .. kind
    end
  end
  -- A replayed member has left its batch, and its follow-ups must not open that again.
  local has_left = parent.batch and call('SISMEMBER', key('members:' .. parent.batch), parent.origin) == 0
  for _, job in ipairs(jobs) do
    for i = 1, has_left and #job.fields or 0, 2 do
      if job.fields[i] == 'batch' and job.fields[i + 1] == parent.batch then
        job.fields[i + 1] = ''
      end
    end
    local added = describe(call('XADD', job.stream, '*', unpack(job.fields)), job.fields)
    -- Its parent may be the batch's last member, and would close it before this entry is read.
    if added.batch and job.stream == STREAM then
      join_batch(added)
    end
  end
end
