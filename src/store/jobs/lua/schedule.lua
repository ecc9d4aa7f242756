-- Sets one delayed job aside (scheduling.lua).
--
-- Inputs  entry, delay, run_at
-- Reply   nothing, or BEHIND

local input = use('context').input

if not use('admission').catch_up(input.entry) then
  return use('admission').BEHIND
end
use('scheduling')(input.entry, input.delay, input.run_at)
