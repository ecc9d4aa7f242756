-- Declares a queue's limits. Overrides are left as they are.
--
-- Inputs  those of modules/declaration.lua
-- Args    the limits, as JSON
-- Reply   what that module gives

return use('declaration').declare('limits', redis.sha1hex(ARGV[2]), function()
  redis.call('HSET', use('context').config, 'limits', ARGV[2])
  use('wake').watcher()
end)
