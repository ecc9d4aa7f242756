-- Counts some of the waiting jobs before an entry, or after it.
--
-- Inputs  entry; backwards; after, from an earlier reply
-- Reply   {how many, the entry to go on after}

local read, counted, is_spent = last_read(), 0, allowance(2000)
local function visit(entry)
  counted = counted + 1
  return is_spent(entry[2])
end

local cursor, after = false, input.after and '(' .. input.after
if input.backwards then
  cursor = walk_stream(STREAM, true, after or '+', '(' .. input.entry, visit)
elseif entry_before(read, input.entry) then
  -- Those that were handed back go first.
  counted = after and 0 or (if_grouped('XPENDING', STREAM, GROUP) or { 0 })[1] - running_in(STREAM)
  cursor = walk_stream(STREAM, false, after or '(' .. read, '(' .. input.entry, visit)
end
return { counted, cursor }
