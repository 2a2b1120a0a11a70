import { FOREVER_MS } from "./calls.js";

/**
 * Applies a batch: `KEYS` are the records, and `ARGV[1]` is JSON with five values for each. It replies with
 * a letter for each call, then a space and the last error if any call failed.
 *
 * A record is one string: "automaticFinished redeliveryFinished retainUntil leaseUntil owner".
 */
export const SCRIPT = `
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function apply(key, operation, owner, ms, attempt, strict)
  local automatic, redelivery, retainUntil, leaseUntil, holder = 0, 0, 0, 0, ''
  local record = redis.call('GET', key)
  if record then
    automatic, redelivery, retainUntil, leaseUntil, holder = string.match(record, '^(%d) (%d+) (%d+) (%d+) (.*)$')
    if not automatic then error('a key under the prefix holds something other than a claim') end
    automatic, redelivery, retainUntil, leaseUntil = automatic + 0, redelivery + 0, retainUntil + 0, leaseUntil + 0
  end
  local owned = leaseUntil > 0 and holder == owner

  if operation == 'claim' then
    if strict and (automatic == 1 or redelivery > 0) then return 'f' end
    if (attempt == 0 and automatic == 1) or (attempt > 0 and attempt <= redelivery) then return 'f' end
    if leaseUntil > now then return 'b' end
    leaseUntil, holder = now + ms, owner
  elseif operation == 'finish' then
    if attempt == 0 then automatic = 1 end
    redelivery, retainUntil = math.max(redelivery, attempt), math.max(retainUntil, now + ms)
    if owned then leaseUntil, holder = 0, '' end
  elseif not owned then
    return 'b'
  elseif operation == 'renew' then
    leaseUntil = math.max(leaseUntil, now + ms)
  else
    leaseUntil, holder = 0, ''
  end

  local expiry = math.max(retainUntil, leaseUntil)
  if expiry <= now then
    redis.call('DEL', key)
    return 'c'
  end
  record = string.format('%d %d %d %d ', automatic, redelivery, retainUntil, leaseUntil) .. holder
  local ttl = string.format('%d', expiry - now)
  local function write()
    if expiry >= ${FOREVER_MS} then return redis.call('SET', key, record) end
    return redis.call('SET', key, record, 'PX', ttl)
  end
  if operation == 'claim' then
    write()
  elseif not pcall(write) then
    -- A full server refuses SET as a script's first write, but not PEXPIRE. Work that ran must be recorded.
    redis.call('PEXPIRE', key, ttl)
    write()
  end
  return 'c'
end

local calls, letters, failure = cjson.decode(ARGV[1]), {}, ''
for index, key in ipairs(KEYS) do
  local at = index * 5
  local ok, result = pcall(apply, key, calls[at - 4], calls[at - 3], calls[at - 2], calls[at - 1], calls[at])
  letters[index] = ok and result or 'e'
  if not ok then failure = ' ' .. tostring(type(result) == 'table' and result.err or result) end
end
return table.concat(letters) .. failure
`;
