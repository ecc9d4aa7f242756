-- The hash `notes` has the log of each unfinished or dead job under its origin (job/log.rs), beside its
-- `progress:ORIGIN` and `checkpoint:ORIGIN`.

local context = use('context')
local call = redis.call

local logs = { KEY = context.prefix .. 'notes' }

-- `lines` are all that one run has logged so far. They replace what that run stored before, and follow
-- as much of the earlier runs' lines as `room` has bytes for.
local function write(origin, lines, room)
  local stored = call('HGET', logs.KEY, origin) or ''
  local run_starts = string.find(stored, string.match(lines, '^[^,]*,'), 1, true)
  while run_starts and run_starts > 1 and string.byte(stored, run_starts - 1) ~= 10 do
    run_starts = string.find(stored, string.match(lines, '^[^,]*,'), run_starts + 1, true)
  end
  local earlier = string.sub(stored, 1, (run_starts or 0) - 1)
  if #earlier > room then
    earlier = string.match(earlier, '\n.*', #earlier - room + 1) or '\n'
  end
  call('HSET', logs.KEY, origin, earlier .. lines)
  context.exists.notes = true
  if stored == '' then
    use('stored').keep(origin)
  end
end

-- `column` has {origin, {lines, room}} for some of `size` jobs, and `skipped` is a set of their indices. If they are
-- sure to succeed now, a log that continues no other stays in the column, and goes straight to archive.lua.
function logs.write_all(column, size, skipped, will_succeed)
  for i = 1, size do
    local log = not (skipped and skipped[i]) and column[i]
    if log and not (will_succeed and (not context.has_key('notes') or call('HEXISTS', logs.KEY, log[1]) == 0)) then
      use('isolate').or_warn(log[1], 'store its log', write, log[1], log[2][1], log[2][2])
      column[i] = false
    end
  end
end

return logs
