-- Says which commands the caller may not run. It runs none itself.
--
-- Args    each command, as words with spaces between, where KEY stands for one of the queue's keys
-- Reply   the names of those that are refused

local refused = {}
for i = 2, #ARGV do
  local words = {}
  for word in string.gmatch(ARGV[i], '%S+') do
    words[#words + 1] = word == 'KEY' and KEYS[1] or word
  end
  if not redis.acl_check_cmd(unpack(words)) then
    refused[#refused + 1] = words[1]
  end
end
return refused
