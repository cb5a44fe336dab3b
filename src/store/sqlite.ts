import { closeSync, openSync, statfsSync } from "node:fs";
import Database from "better-sqlite3";
import { Kysely, SqliteDialect, sql } from "kysely";
import { migrate } from "./migrate.js";
import type { Dialect, Store } from "./store.js";
import type { Tables } from "./tables.js";

const RESERVED_SPACE = 32 * 2 ** 20;

// One process owns the file and its transactions take turns, so there is nothing to lock and nobody to notify.
const nothing = async (): Promise<void> => {};

const dialect: Dialect = {
  types: { serial: "integer primary key autoincrement", bytes: "blob" },
  now: () => sql`${Date.now()}`,
  rows: (columns, rows) => {
    const names = Object.keys(columns);
    const fields = names.map((name, index) => `value->>${index} as "${name}"`).join(", ");
    const values = (rows as Record<string, unknown>[]).map((row) => names.map((name) => row[name]));
    return sql`(select ${sql.raw(fields)} from jsonb_each(${JSON.stringify(values)}))`;
  },
  oneOf: (column, values) => sql`${sql.ref(column)} in (select value from json_each(${JSON.stringify(values)}))`,
  lock: nothing,
  notify: nothing,
  resumeSequence: nothing,
};

export async function openSqlite(file: string): Promise<Store> {
  // SQLite gives its side files the mode of the main one.
  closeSync(openSync(file, "a", 0o600));
  const database = new Database(file);
  database.pragma("journal_mode = WAL");
  database.pragma("synchronous = FULL");
  database.pragma(`journal_size_limit = ${RESERVED_SPACE / 2}`);
  const db = new Kysely<Tables>({ dialect: new SqliteDialect({ database }) });
  const store: Store = {
    db,
    dialect,
    shared: false,
    dedicated: () => store,
    onNotify: () => {},
    shortOfSpace: () => {
      const disk = statfsSync(file);
      return disk.bavail * disk.bsize < RESERVED_SPACE;
    },
    close: () => db.destroy(),
  };
  await migrate(store);
  return store;
}
