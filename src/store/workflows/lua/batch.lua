-- Reads a batch.
--
-- Inputs  name
-- Reply   {unfinished members, the hash batch:NAME}

local context = use('context')
local PREFIX, name = context.prefix, context.input.name

return { redis.call('SCARD', PREFIX .. 'members:' .. name), redis.call('HGETALL', PREFIX .. 'batch:' .. name) }
