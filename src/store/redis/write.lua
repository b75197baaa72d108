-- One conditional write. KEYS and ARGV run in step: the expectations, the puts and the deletes,
-- whose numbers are the first three arguments; then the log, with the entries to append.
local key, arg = 0, 3

for _ = 1, tonumber(ARGV[1]) do
  key, arg = key + 1, arg + 1
  -- A missing record gives the empty string, which is how absence is expected.
  if redis.call('GETRANGE', KEYS[key], 0, 7) ~= ARGV[arg] then return 0 end
end

for _ = 1, tonumber(ARGV[2]) do
  key, arg = key + 1, arg + 2
  local value, ttl_ms = ARGV[arg - 1], ARGV[arg]
  if ttl_ms == '' then
    redis.call('SET', KEYS[key], value)
  else
    redis.call('SET', KEYS[key], value, 'PX', ttl_ms)
  end
end

for _ = 1, tonumber(ARGV[3]) do
  key = key + 1
  redis.call('DEL', KEYS[key])
end

for entry = arg + 1, #ARGV do
  redis.call('RPUSH', KEYS[key + 1], ARGV[entry])
end

return 1
