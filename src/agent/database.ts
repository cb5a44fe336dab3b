// Opens the node's database, and moves a standalone node's history into a new cluster.
import { existsSync } from "node:fs";
import { rename } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, UserError } from "../base/errors.js";
import { SECOND } from "../base/time.js";
import { bindFleet, type Identity, isSameFleet } from "../cluster/join.js";
import { copyDatabase } from "../store/copy.js";
import { lockFleet, readFleet } from "../store/fleet.js";
import { openSqlite } from "../store/sqlite.js";
import { type Store, transact } from "../store/store.js";
import type { Parts } from "./parts.js";

const SQLITE_FILE = "rota.db";

/** Keeps trying: an agent that starts before its database, or during an outage, waits for it. */
export async function patiently<T>({ log, stopping, options }: Parts, work: () => Promise<T>): Promise<T> {
  for (let said = ""; ; await sleep(SECOND / 2, undefined, { signal: stopping })) {
    try {
      return await work();
    } catch (error) {
      if (error instanceof UserError || options.database === undefined) throw error;
      if (said !== messageOf(error)) log.error(`waiting for the database: ${messageOf(error)}`);
      said = messageOf(error);
    }
  }
}

async function moveUp(file: string, identity: Identity, store: Store, { log, options }: Parts): Promise<void> {
  const old = await openSqlite(file);
  try {
    const { origin } = await readFleet(old);
    const own = origin !== null && isSameFleet(JSON.parse(origin), identity);
    const copied = await transact(store, async (tx) => {
      if ((await lockFleet(tx)).origin !== null || !own) return false;
      await copyDatabase(old, tx);
      return true;
    });
    // If the database is another fleet's, this throws, and the history stays for the next start.
    await bindFleet(store, identity, options.rebind);
    const why = own ? "that is in use already" : "the node followed something else then";
    if (copied) log.info("moved this node's history into the database");
    else log.warn(`this node's own history was not moved into the database, as ${why}. It stays in ${file}.standalone`);
  } finally {
    await old.close();
  }
  await rename(file, `${file}.standalone`);
}

export async function openStore(parts: Parts, identity: Identity): Promise<Store> {
  const { options, state } = parts;
  const file = state.path(SQLITE_FILE);
  if (options.database === undefined && state.remembered.clustered && !options.rebind) {
    throw new UserError(
      `the state folder ${state.dir} belongs to a node of a cluster. Alone, it would fire that fleet's tasks a second ` +
        "time. Give it --database, or start once with --rebind to take it out of the cluster.",
    );
  }
  if (options.database === undefined) return openSqlite(file);
  const { openPostgres } = await import("../store/postgres.js");
  const store = await patiently(parts, () => openPostgres(options.database as string));
  if (existsSync(file)) {
    await patiently(parts, () => moveUp(file, identity, store, parts)).catch(async (error) => {
      await store.close();
      throw error;
    });
  }
  return store;
}
