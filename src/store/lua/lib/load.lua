-- How many jobs a stream's workers are running: its pending entries, less those that only wait.

local function running_in(stream)
  local summary = if_grouped('XPENDING', stream, GROUP) or { 0 }
  local running = summary[1]
  for _, row in ipairs(summary[4] or {}) do
    if is_waiting_room(row[1]) then
      running = running - row[2]
    end
  end
  return running
end
