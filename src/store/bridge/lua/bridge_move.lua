-- Moves items from the head of a list into the queue, for as long as they are the ones that the
-- caller saw there. Each is popped in the step that adds it, so a repeat moves nothing twice.
--
-- Inputs  list; side, 'left' or 'right'
-- Args    for each item: its bytes, its number of other values, and those
-- Reply   how many were moved

local context = use('context')
local call, input, STREAM = redis.call, context.input, context.stream

local index, pop = input.side == 'left' and 0 or -1, input.side == 'left' and 'LPOP' or 'RPOP'
local moved, at = 0, 2
while at <= #ARGV and call('LINDEX', input.list, index) == ARGV[at] do
  local last = at + 1 + ARGV[at + 1]
  call('XADD', STREAM, '*', 'payload', ARGV[at], unpack(ARGV, at + 2, last))
  call(pop, input.list)
  moved, at = moved + 1, last + 1
end
context.count('bridged', moved)
return moved
