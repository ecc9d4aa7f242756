-- Counts some of the waiting jobs before an entry, or after it. On a queue with priorities, the first call
-- counts all that are before it.
--
-- Inputs  entry; backwards; after, from an earlier reply
-- Reply   {how many, the entry to go on after}

local context, group, walk = use('context'), use('group'), use('walk')
local input, STREAM = context.input, context.stream

local read, counted, is_spent = group.last_read(), 0, walk.allowance(2000)
local function visit(entry)
  counted = counted + 1
  return is_spent(entry[2])
end

local rank = use('order').rank(input.entry)
if rank then
  local suspects = group.try('XPENDING', STREAM, context.group, '-', '+', 10000, group.SUSPECTS) or {}
  return { #suspects + use('position')(use('order').KEY, rank, use('entry_id').sortable(input.entry)) - 1, false }
end

local cursor, after = false, input.after and '(' .. input.after
if input.backwards then
  cursor = walk.stream(STREAM, true, after or '+', '(' .. input.entry, visit)
elseif use('entry_id').before(read, input.entry) then
  -- Those that were handed back go first.
  local running, pending = group.running(STREAM)
  counted = after and 0 or pending - running
  cursor = walk.stream(STREAM, false, after or '(' .. read, '(' .. input.entry, visit)
end
return { counted, cursor }
