-- An operator adds or replaces one schedule. Redis refuses the call when it is out of memory.
--
-- Inputs  name, first_tick
-- Args    the definition

local input = use('context').input

use('schedules').put(input.name, ARGV[2], input.first_tick)
