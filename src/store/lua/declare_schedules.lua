-- Declares all of a queue's schedules. Those that an operator added are left as they are.
--
-- Inputs  ttl, starting, owners, first_ticks (one for each schedule)
-- Args    name and definition of each schedule
-- Reply   what lib/declare.lua gives

local verdict = declare('schedules', #ARGV > 1 and table.concat(ARGV, '\0', 2) or '{}')
if verdict == 'installed' then
  local wanted = {}
  for _, first_tick in ipairs(input.first_ticks) do
    local name = next_arg()
    put_schedule(name, next_arg(), first_tick)
    call('SADD', key('schedules:declared'), name)
    wanted[name] = true
  end
  for _, name in ipairs(call('SMEMBERS', key('schedules:declared'))) do
    if not wanted[name] then
      remove_schedule(name)
    end
  end
  call('DEL', key('schedules:owners'))
end
if verdict ~= 'ignored' and #ARGV > 1 then
  call('SADD', key('schedules:owners'), unpack(input.owners))
end
return verdict
