-- Says which commands the server does not have, or does not let a script run. It runs only TIME.
--
-- Args    as for rights.lua
-- Reply   their names

local missing = {}
local refusal = redis.pcall('TIME').err
-- What an ACL refuses is for rights.lua to name.
if refusal and not (string.find(refusal, "can't run this command") or string.find(refusal, 'no permissions')) then
  missing[1] = 'time'
end
for i = 2, redis.acl_check_cmd and #ARGV or 0 do
  local words = {}
  for word in string.gmatch(ARGV[i], '%S+') do
    words[#words + 1] = word
  end
  local is_known, fault = pcall(redis.acl_check_cmd, unpack(words))
  if not is_known and words[1] ~= missing[1]
    and string.find(type(fault) == 'table' and fault.err or fault, 'Invalid command') then
    missing[#missing + 1] = words[1]
  end
end
return missing
