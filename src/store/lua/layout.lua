-- Reads the layout's version, and may raise it first. KEYS[1] is the hash PREFIX:layout.
--
-- Inputs  version, if it is to be raised
-- Reply   {the version before, the oldest version whose binaries can work with the data}

local version = cmsgpack.unpack(ARGV[1]).version

local layout = redis.call('HMGET', KEYS[1], 'version', 'readable_from')
local before = tonumber(layout[1]) or 0
if version and before < version then
  redis.call('HSET', KEYS[1], 'version', version, 'readable_from', version)
end
return { before, tonumber(layout[2]) or 0 }
