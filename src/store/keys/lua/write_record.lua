-- Replaces a key's record, unless someone else has changed it since it was read.
--
-- Inputs  key
-- Args    the record as it was read, and the new one; '' stands for none
-- Reply   1 if it did

local context = use('context')
local call, RECORDS, key = redis.call, context.prefix .. 'records', context.input.key

local stored = call('HGET', RECORDS, key) or ''
if stored ~= ARGV[2] and stored ~= ARGV[3] then
  return 0
elseif ARGV[3] == '' then
  call('HDEL', RECORDS, key)
else
  call('HSET', RECORDS, key, ARGV[3])
end
return 1
