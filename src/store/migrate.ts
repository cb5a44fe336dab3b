import { sql } from "kysely";
import { UserError } from "../base/errors.js";
import { MIGRATIONS } from "./schema.js";
import { type Sql, transact } from "./store.js";

/** Brings the schema up to date, all or nothing, however many agents start at once. */
export function migrate(store: Sql): Promise<void> {
  return transact(store, async ({ db, dialect }) => {
    await dialect.lock(db, "migrate");
    await sql`create table if not exists migrations (version bigint primary key, "oldestReader" bigint not null)`.execute(
      db,
    );
    const { rows } = await sql<{ oldestReader: number }>`select "oldestReader" from migrations`.execute(db);
    if (rows.some((row) => row.oldestReader > MIGRATIONS.length)) {
      throw new UserError("a newer release of Rota has changed this database. Upgrade Rota on this node.");
    }
    for (const [index, migration] of MIGRATIONS.entries()) {
      if (index < rows.length) continue;
      for (const statement of migration.statements(dialect.types)) await sql.raw(statement).execute(db);
      await sql`insert into migrations values (${index + 1}, ${migration.oldestReader})`.execute(db);
    }
  });
}
