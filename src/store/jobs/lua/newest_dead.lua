-- Finds the job that died last, and keeps its fields from being sent.
--
-- Reply   its entry among the dead jobs, or 0-0

local newest = redis.call('XREVRANGE', use('dead').STREAM, '+', '-', 'COUNT', 1)[1]
return newest and newest[1] or '0-0'
