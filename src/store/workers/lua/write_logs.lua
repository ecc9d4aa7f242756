-- Stores the logs of running jobs, if the worker still holds them. Redis refuses it at maxmemory.
--
-- Inputs  consumer; entries, in their order, with their deliveries and logs (logs.lua)
-- Reply   nothing

local input = use('context').input

use('logs').write_all(input.logs, #input.entries, use('fence').lost(input.consumer, input.entries, input.deliveries))
