-- Takes a message out of `outgoing`, once its queue has it.
--
-- Inputs  entry; to, that queue
-- Args    what receive.lua had to say, if anything
-- Reply   nothing

local context = use('context')

if redis.call('XDEL', use('messages').KEY, context.input.entry) == 1 and ARGV[2] then
  local parent, slots, origins = cmsgpack.unpack(ARGV[2])
  use('children').arrived(parent, context.input.to, slots, origins)
end
