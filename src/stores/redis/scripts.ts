// The Lua that runs on the server. It restates `claims/rules.ts`, and a differential test holds it to that.
//
// A record is the string "automaticFinished redeliveryFinished retainUntil leaseUntil owner". It has no TTL,
// since the `volatile-*` policies evict keys that have one. Instead its id is in the index, a sorted set.
// A held run's score is minus the end of its lease, and any other record's is its expiry. So the scores
// below -now are the held runs, and those from -now to now are due to be swept. Deliveries that were
// claimed together share an entry, with a line for each id.
//
// Each script takes a tag as `ARGV[1]`, and replies with one string: the tag, a space, then JSON.
import { FOREVER_MS } from "../../claims/backend.js";
import { DOUBT_OWNER } from "../../claims/ids.js";
import { REPLAY_WINDOW_MS } from "../../protocol/timestamp.js";
import { STEP } from "./keys.js";

const RECORD_PATTERN = "^([01]) (%d+) (%d+) (%d+) (.*)$";

const START = `
local time = redis.pcall('TIME')
if time.err then
  return redis.error_reply('NOPERM Leases run on the clock of Redis, so its user needs +time. ' .. time.err)
end
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- A lease that has ended can still be renewed if nobody took it, so it is kept for another minute.
local oldestLease = now - 60000

local function dueEntries(index)
  local due = redis.call('ZRANGEBYSCORE', index, -oldestLease, now, 'LIMIT', 0, ${STEP})
  return #due > 0 and due
end

local function reply(result)
  return ARGV[1] .. ' ' .. cjson.encode(result)
end
`;

/**
 * `KEYS` are records, then the index, unless that is in another slot of a cluster. `ARGV[2]` is the first
 * record's id, which shows where the id starts in every key, whatever prefix the client has added.
 */
const OPEN = `
local idStart = #KEYS[1] - #ARGV[2] + 1
local function idOf(at)
  return string.sub(KEYS[at], idStart)
end

local index = idOf(#KEYS) == 'index' and KEYS[#KEYS]
local count = index and #KEYS - 1 or #KEYS
local texts = redis.call('MGET', unpack(KEYS, 1, count))
`;

/** A full server refuses to grow only until a script has written something, and it allows PERSIST. */
const ALLOW_WRITES_WHEN_FULL = "redis.call('PERSIST', KEYS[1])";

const RECORDS = `
-- Gives nil if the key holds something other than a record.
local function load(at)
  if not texts[at] then
    return { at = at, automatic = false, redelivery = 0, retainUntil = 0, leaseUntil = 0, owner = false }
  end
  local automatic, redelivery, retainUntil, leaseUntil, owner =
    string.match(texts[at], '${RECORD_PATTERN}')
  if not automatic then return nil end
  return {
    at = at,
    automatic = automatic == '1',
    redelivery = tonumber(redelivery),
    retainUntil = tonumber(retainUntil),
    leaseUntil = tonumber(leaseUntil),
    owner = leaseUntil ~= '0' and owner,
  }
end

local function expiryOf(record)
  return math.max(record.leaseUntil, record.retainUntil)
end

local function isHeldRun(record)
  return record.leaseUntil > oldestLease and record.owner ~= '${DOUBT_OWNER}'
    and string.find(idOf(record.at), '^run:') ~= nil
end

local function isObsolete(record)
  return expiryOf(record) <= now and not isHeldRun(record)
end

-- Turning a number into text is costly, and the records of a batch mostly have the same times.
local known = { [0] = '0' }
local function digits(number)
  known[number] = known[number] or string.format('%d', number)
  return known[number]
end

-- Writes are gathered, so that a batch costs one command of each kind.
local toSet, toDelete, toIndex, toUnindex = {}, {}, {}, {}

local function addToIndex(record)
  local score = isHeldRun(record) and -record.leaseUntil or expiryOf(record)
  if score >= ${FOREVER_MS} then
    table.insert(toUnindex, idOf(record.at))
  else
    table.insert(toIndex, digits(score))
    table.insert(toIndex, idOf(record.at))
  end
end

local function delete(record)
  table.insert(toDelete, KEYS[record.at])
  table.insert(toUnindex, idOf(record.at))
end

-- With no index at hand, its changes go into the result for the client to make.
local function writeAndReply(result)
  if index and #toIndex > 0 then redis.call('ZADD', index, unpack(toIndex)) end
  if #toSet > 0 then redis.call('MSET', unpack(toSet)) end
  if #toDelete > 0 then redis.call('DEL', unpack(toDelete)) end
  if index and #toUnindex > 0 then redis.call('ZREM', index, unpack(toUnindex)) end

  if not index and #toIndex > 0 then result.toIndex = toIndex end
  if not index and #toUnindex > 0 then result.toUnindex = toUnindex end
  return reply(result)
end
`;

const RULES = `
local function forgetIfExpired(record)
  if expiryOf(record) > now then return end
  record.automatic, record.redelivery, record.retainUntil = false, 0, 0
  record.owner, record.leaseUntil = false, 0
end

local function isFinished(record, attempt, strict)
  if strict then return record.automatic or record.redelivery > 0 end
  if attempt > 0 then return record.redelivery >= attempt end
  return record.automatic
end

local rules = {}

function rules.claim(record, owner, leaseMs, attempt, strict)
  forgetIfExpired(record)
  if isFinished(record, attempt, strict) then return 'finished' end
  if record.leaseUntil > now and record.owner ~= owner then return 'busy' end
  record.owner, record.leaseUntil = owner, math.max(record.leaseUntil, now + leaseMs)
  record.changed = true
  return 'claimed'
end

function rules.renew(record, owner, leaseMs)
  if record.owner ~= owner then return 'refused' end
  record.leaseUntil = math.max(record.leaseUntil, now + leaseMs)
  record.changed = true
  return 'renewed'
end

function rules.release(record, owner)
  if record.owner ~= owner then return 'done' end
  record.owner, record.leaseUntil = false, 0
  record.changed = true
  return 'done'
end

function rules.finish(record, owner, retainMs, attempt)
  forgetIfExpired(record)
  record.automatic = record.automatic or attempt == 0
  record.redelivery = math.max(record.redelivery, attempt)
  record.retainUntil = math.max(record.retainUntil, now + retainMs)
  record.changed = true
  return rules.release(record, owner)
end

-- The delivery comes first, and the run is touched only if that was not refused.
local function applyPair(operation, delivery, run, owner, ms, attempt, strict)
  local answer = rules[operation](delivery, owner, ${REPLAY_WINDOW_MS}, 0, false)
  if answer == 'busy' or answer == 'finished' then return 'delivery_' .. answer end

  answer = rules[operation](run, owner, ms, attempt, strict)
  if answer == 'finished' then rules.finish(delivery, owner, ${REPLAY_WINDOW_MS}, 0) end
  if answer == 'busy' then rules.release(delivery, owner) end
  return answer
end
`;

/** Reads the calls, which differ only in their records and owners, and decides whether to take them. */
const CALLS = `
local operation, ms, attempt = ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5])
local strict, arePairs = ARGV[6] ~= 'false', ARGV[7] == 'true'
local startWork, checkEviction, listDue = ARGV[8] == 'true', ARGV[9] == 'true', ARGV[10] == 'true'
local owners = { unpack(ARGV, 11) }
assert(ARGV[4] ~= 'NaN', 'A duration must be a number.')

local info = checkEviction and redis.pcall('INFO', 'memory')
if type(info) == 'string' and not string.find(info, '\\nmaxmemory:0\\r', 1, true) then
  local policy = string.match(info, '\\nmaxmemory_policy:(allkeys%S+)')
  if policy then
    return redis.error_reply('ERR Redis may forget finished work, as its maxmemory-policy is ' .. policy ..
      '. Use noeviction or a volatile-* policy, or accept repeats with allowEviction: true.')
  end
end
-- A full server takes no new work, but what ran must be recorded.
if not startWork then ${ALLOW_WRITES_WHEN_FULL} end
`;

/**
 * What the rules come to for ordinary callbacks: the claim of two new records, and the finish of two that hold
 * only their owner's lease. A batch of those ends here, at half the cost. Any other batch is left untouched.
 */
const SHORTCUTS = `
local function claimIfAllNew(runEnd, deliveryEnd)
  local toSet, toIndex, deliveryIds, heldScore = {}, {}, {}, '-' .. runEnd
  for call, owner in ipairs(owners) do
    local run, delivery, at = 2 * call - 1, 2 * call, 4 * call - 3
    if texts[run] or texts[delivery] then return nil end
    toSet[at], toSet[at + 1] = KEYS[run], '0 0 0 ' .. runEnd .. ' ' .. owner
    toSet[at + 2], toSet[at + 3] = KEYS[delivery], '0 0 0 ' .. deliveryEnd .. ' ' .. owner
    toIndex[2 * call - 1], toIndex[2 * call] = heldScore, idOf(run)
    deliveryIds[call] = idOf(delivery)
  end
  redis.call('ZADD', index, deliveryEnd, table.concat(deliveryIds, '\\n'), unpack(toIndex))
  redis.call('MSET', unpack(toSet))
  return 'claimed'
end

local function holdsOnlyLease(at, owner)
  local _, beforeOwner = string.find(texts[at] or '', '^0 0 0 %d+ ')
  return beforeOwner and string.sub(texts[at], beforeOwner + 1) == owner
end

-- The delivery's score is left a little early, which a sweep allows for.
local function finishIfAllFirst(runEnd, deliveryEnd)
  local toSet, toIndex, isForEver = {}, {}, now + ms >= ${FOREVER_MS}
  local runText, deliveryText = '1 0 ' .. runEnd .. ' 0 ', '1 0 ' .. deliveryEnd .. ' 0 '
  for call, owner in ipairs(owners) do
    local run, delivery, at = 2 * call - 1, 2 * call, 4 * call - 3
    if not holdsOnlyLease(run, owner) or not holdsOnlyLease(delivery, owner) then return nil end
    toSet[at], toSet[at + 1] = KEYS[run], runText
    toSet[at + 2], toSet[at + 3] = KEYS[delivery], deliveryText
    if not isForEver then toIndex[#toIndex + 1] = runEnd end
    toIndex[#toIndex + 1] = idOf(run)
  end
  redis.call(isForEver and 'ZREM' or 'ZADD', index, unpack(toIndex))
  redis.call('MSET', unpack(toSet))
  return 'done'
end

local shortcut = (startWork and claimIfAllNew) or (operation == 'finish' and attempt == 0 and finishIfAllFirst)
if shortcut and arePairs and index then
  local answer = shortcut(string.format('%d', now + ms), string.format('%d', now + ${REPLAY_WINDOW_MS}))
  if answer then return reply({ all = answer, due = listDue and dueEntries(index) }) end
end
`;

/** Applies calls that are alike. Each takes the next record, and a pair the next two: run, then delivery. */
export const APPLY = `${START}${OPEN}${CALLS}${SHORTCUTS}${RECORDS}${RULES}
local function save(record)
  -- Release 0.1 gave each record a TTL, which writing it again takes away.
  if not record.changed and not (texts[record.at] and redis.call('PTTL', KEYS[record.at]) > 0) then return end
  if isObsolete(record) then
    if texts[record.at] then delete(record) end
    return
  end
  table.insert(toSet, KEYS[record.at])
  table.insert(toSet, (record.automatic and '1 ' or '0 ') .. digits(record.redelivery) .. ' ' ..
    digits(record.retainUntil) .. ' ' .. digits(record.leaseUntil) .. ' ' .. (record.owner or ''))
  addToIndex(record)
end

local function apply(at, owner)
  local record, delivery = load(at), arePairs and load(at + 1)
  if not record or (arePairs and not delivery) then return 'not_a_record' end

  local answer
  if arePairs then
    answer = applyPair(operation, delivery, record, owner, ms, attempt, strict)
    save(delivery)
  else
    answer = rules[operation](record, owner, ms, attempt, strict)
  end
  save(record)
  return answer == 'busy' and 'busy ' .. record.owner or answer
end

local answers = {}
for call, owner in ipairs(owners) do
  answers[call] = apply(arePairs and 2 * call - 1 or call, owner)
end
return writeAndReply({ answers = answers, due = listDue and dueEntries(index) })
`;

/** Deletes the records that are obsolete, and leaves each of the others indexed and without a TTL. */
export const SWEEP = `${START}${OPEN}${RECORDS}
${ALLOW_WRITES_WHEN_FULL}
for at = 1, count do
  local record = load(at)
  if not record then
    table.insert(toUnindex, idOf(at))
  elseif isObsolete(record) then
    delete(record)
  else
    redis.call('PERSIST', KEYS[at])
    addToIndex(record)
  end
end
return writeAndReply({ swept = true })
`;

/** Gives the text of each record in `KEYS`, empty if there is none. As a script, it goes to the primary. */
export const READ = `${START}
local texts = redis.call('MGET', unpack(KEYS))
for at, text in ipairs(texts) do
  if not text or not string.find(text, '${RECORD_PATTERN}') then texts[at] = '' end
end
return reply({ now = now, texts = texts })
`;

/** Gives the entries of the index `KEYS[1]` that are held, or a step's worth of those that are due. */
export const LIST = `${START}
if ARGV[2] == 'due' then return reply({ ids = dueEntries(KEYS[1]) }) end
local held = redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', -now)
return reply({ ids = #held > 0 and held })
`;
