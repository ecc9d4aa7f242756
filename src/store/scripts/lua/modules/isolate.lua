-- Keeps an error in one job's step from failing the call, and so its neighbours.

local isolate = {}

-- Runs `step`. Gives true and its result, or false and the reason why Redis refused it.
function isolate.try(step, ...)
  local succeeded, result = pcall(step, ...)
  if succeeded then
    return true, result
  end
  local reason = type(result) == 'table' and result.err or tostring(result)
  -- A command that the ACL forbids is no fault of this job, and would be the end of every other too.
  if string.find(reason, "can't run this command") or string.find(reason, 'no permissions to run') then
    error({ err = reason })
  end
  return false, reason
end

-- For a step that the job can end without. The worker logs what went wrong.
function isolate.or_warn(id, what, step, ...)
  local succeeded, reason = isolate.try(step, ...)
  if not succeeded then
    local context = use('context')
    context.warnings = context.warnings or {}
    table.insert(context.warnings, { id, 'cannot ' .. what .. ': ' .. reason })
  end
end

return isolate
