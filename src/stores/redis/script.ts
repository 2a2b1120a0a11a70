import { FOREVER_MS } from "../shared/calls.js";

/**
 * Applies a batch: `KEYS` are the records, and `ARGV[1]` is JSON with five values for each. It replies with
 * a letter for each call, then a space and the last error if any call failed.
 *
 * A record is one string: "automaticFinished redeliveryFinished retainUntil leaseUntil owner".
 */
export const SCRIPT = `
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- Numbers stay text, as turning them back into text is the costly part. A batch has few distinct durations.
local after = setmetatable({}, { __index = function(known, ms)
  known[ms] = string.format('%d', now + ms)
  return known[ms]
end })
local function max(a, b)
  if #a > #b or (#a == #b and a > b) then return a end
  return b
end

local function write(key, record, expiry)
  if #expiry >= ${String(FOREVER_MS).length} then return redis.pcall('SET', key, record) end
  return redis.pcall('SET', key, record, 'PXAT', expiry)
end

local function apply(key, record, operation, owner, ms, attempt, strict)
  local automatic, redelivery, retainUntil, leaseUntil, holder = '0', '0', '0', '0', nil
  if record then
    automatic, redelivery, retainUntil, leaseUntil, holder = string.match(record, '^(%d) (%d+) (%d+) (%d+) (.*)$')
    if not automatic then return 'e', 'a key under the prefix holds something other than a claim' end
  end
  local owned = leaseUntil ~= '0' and holder == owner

  if operation == 'claim' then
    if record then
      if strict and (automatic == '1' or redelivery ~= '0') then return 'f' end
      if attempt == '0' and automatic == '1' then return 'f' end
      if attempt ~= '0' and max(attempt, redelivery) == redelivery then return 'f' end
      if tonumber(leaseUntil) > now then return 'b' end
    end
    leaseUntil, holder = after[ms], owner
  elseif operation == 'finish' then
    if attempt == '0' then automatic = '1' else redelivery = max(redelivery, attempt) end
    retainUntil = max(retainUntil, after[ms])
    if owned then leaseUntil, holder = '0', nil end
  elseif not owned then
    return 'b'
  elseif operation == 'renew' then
    leaseUntil = max(leaseUntil, after[ms])
  elseif retainUntil == '0' then
    redis.call('DEL', key)
    return 'c'
  else
    leaseUntil, holder = '0', nil
  end

  record = automatic .. ' ' .. redelivery .. ' ' .. retainUntil .. ' ' .. leaseUntil .. ' ' .. (holder or '')
  local expiry = max(retainUntil, leaseUntil)
  local failure = write(key, record, expiry).err
  if failure and operation ~= 'claim' then
    -- A full server refuses SET as a script's first write, but not PEXPIREAT. Work that ran must be recorded.
    redis.pcall('PEXPIREAT', key, expiry)
    failure = write(key, record, expiry).err
  end
  return failure and 'e' or 'c', failure
end

local calls, records = cjson.decode(ARGV[1]), redis.call('MGET', unpack(KEYS))
local letters, lastFailure = {}, ''
for index, key in ipairs(KEYS) do
  local at, failure = index * 5, nil
  letters[index], failure = apply(key, records[index], unpack(calls, at - 4, at))
  -- As an error reply, which is what tells a client to reconnect after a failover.
  if failure and string.find(failure, '^READONLY') then return redis.error_reply(failure) end
  if failure then lastFailure = ' ' .. failure end
end
return table.concat(letters) .. lastFailure
`;
