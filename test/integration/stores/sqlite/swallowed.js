// Swallows the errors of finishInTransaction and commits, with foreign keys on and then off. Prints what came of it.
// A process of its own, because two of the drivers need another runtime than the tests.
import { createCallbackReceiver } from "../../../../dist/index.js";
import { createSqliteCallbackStores } from "../../../../dist/sqlite.js";
import { signCallback } from "../../../../dist/testing.js";

const [driver, path] = process.argv.slice(2);
const module = await import(driver);
const Database = module.DatabaseSync ?? module.default;
const key = { id: "key", secret: "secret" };

function succeeds(action) {
  try {
    action();
    return true;
  } catch {
    return false;
  }
}

async function resultWith(foreignKeys) {
  const [database, rival] = [1, 2].map(() => new Database(`${path}.${foreignKeys}`));
  database.exec(`PRAGMA foreign_keys = ${foreignKeys}; PRAGMA busy_timeout = 0; PRAGMA journal_mode = WAL;
    CREATE TABLE effects (id TEXT); CREATE TABLE nodes (id INTEGER PRIMARY KEY, parent REFERENCES nodes)`);
  const addEffect = database.prepare("INSERT INTO effects VALUES (?)");
  const stores = createSqliteCallbackStores({ database });
  const result = { answers: [], swallowed: [], refusedCommits: 0 };

  /** Adds one effect before the call and one after it. While the rival has the lock, only the second. */
  function charge(delivery, isLocked) {
    database.exec("BEGIN");
    if (isLocked) rival.exec("BEGIN IMMEDIATE");
    else addEffect.run(delivery.occurrenceId);
    try {
      stores.finishInTransaction(database, delivery);
    } catch (error) {
      result.swallowed.push(error.message.includes("locked") ? "locked" : error.code);
    }
    if (isLocked) rival.exec("ROLLBACK");
    addEffect.run(delivery.occurrenceId);
    if (succeeds(() => database.exec("COMMIT"))) return;
    result.refusedCommits++;
    database.exec("ROLLBACK");
  }

  async function deliver(occurrenceId, handler) {
    const receive = createCallbackReceiver({
      ...stores,
      resolveKey: () => key.secret,
      handler,
      onEvent() {},
    });
    result.answers.push(JSON.parse((await receive(await signCallback({ key, occurrenceId }))).body).code);
  }
  await deliver("occ_a", (delivery) => {
    charge(delivery);
    charge(delivery);
  });
  await deliver("occ_b", (delivery) => charge(delivery, true));
  await deliver("occ_b", (delivery) => charge(delivery));

  return {
    ...result,
    effects: database
      .prepare("SELECT id FROM effects")
      .all()
      .map(({ id }) => id),
    foreignKeys: database.prepare("PRAGMA foreign_keys").get().foreign_keys,
    acceptsOrphans: succeeds(() => database.exec("INSERT INTO nodes VALUES (1, 2)")),
  };
}

console.log(JSON.stringify([await resultWith(1), await resultWith(0)]));
