-- Says which commands the caller may not run.
--
-- Args    each command, as words with spaces between, where KEY stands for one of the queue's keys
-- Reply   the names of those that are refused

local refused = {}
while has_args() do
  local words = {}
  for word in string.gmatch(next_arg(), '%S+') do
    append(words, word == 'KEY' and STREAM or word)
  end
  if not redis.acl_check_cmd(unpack(words)) then
    append(refused, words[1])
  end
end
return refused
