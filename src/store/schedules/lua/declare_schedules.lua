-- Declares all of a queue's schedules. Those that an operator added are left as they are.
--
-- Inputs  those of modules/declaration.lua; id; owners; first_ticks, one for each schedule,
--         unless only the id is sent
-- Args    name and definition of each schedule
-- Reply   what that module gives

local schedules, call, input = use('schedules'), redis.call, use('context').input
local DECLARED, OWNERS = schedules.KEY .. ':declared', schedules.KEY .. ':owners'

local function install()
  local wanted = {}
  for i, first_tick in ipairs(input.first_ticks) do
    local name = ARGV[2 * i]
    schedules.put(name, ARGV[2 * i + 1], first_tick)
    call('SADD', DECLARED, name)
    wanted[name] = true
  end
  for _, name in ipairs(call('SMEMBERS', DECLARED)) do
    if not wanted[name] then
      schedules.remove(name)
    end
  end
  call('DEL', OWNERS)
end

local verdict = use('declaration').declare('schedules', input.id, input.first_ticks and install)
if (verdict == 'current' or verdict == 'installed') and input.owners[1] then
  call('SADD', OWNERS, unpack(input.owners))
end
return verdict
