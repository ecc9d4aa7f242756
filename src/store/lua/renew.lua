-- Renews a worker's leases, and says that it is alive.
--
-- Inputs  consumer, lease; report, which is for operators (store/workers.rs)
-- Args    entry and delivery count of each job, in the order of the entries; at most 1,000 jobs
-- Reply   {the entries that the worker no longer holds, running entries that have been cancelled}

pulse(input.lease, 'lease:' .. input.consumer, input.lease, 'worker:' .. input.consumer, input.report)
call('ZADD', key('workers'), NOW + input.lease, input.consumer)

local lost, has_jobs = {}, has_args()
if has_jobs then
  local holds = fence_of(input.consumer, ARGV[2], ARGV[#ARGV - 1], (#ARGV - 1) / 2)
  local claim, renewed = { STREAM, GROUP, input.consumer, 0 }, {}
  while has_args() do
    local entry, deliveries = next_arg(), next_arg()
    append(holds(entry, deliveries) and claim or lost, entry)
  end
  if #claim > 4 then
    -- JUSTID leaves the delivery count, and so the fence, as it is.
    append(claim, 'JUSTID')
    for _, entry in ipairs(call('XCLAIM', unpack(claim))) do
      renewed[entry] = true
    end
    for i = 5, #claim - 1 do
      if not renewed[claim[i]] then
        count('destroyed')
        append(lost, claim[i])
      end
    end
  end
end
flush()
return { lost, has_jobs and call('HVALS', key('cancels')) or {} }
