-- Reads a batch.
--
-- Inputs  name
-- Reply   {unfinished members, the hash batch:NAME}

return { call('SCARD', key('members:' .. input.name)), call('HGETALL', key('batch:' .. input.name)) }
