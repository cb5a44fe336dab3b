// What each destination is yet to be told. A newer notice of an incident replaces an older one, so these stay few.
import { sql } from "kysely";
import type { DestinationRow, NoticeRow } from "./alert-tables.js";
import { insertMany, updateMany } from "./batch.js";
import type { Sql } from "./store.js";

/** Written out, so that both databases see that the partial index applies. */
const PENDING = sql<boolean>`(problem is not null or ending is not null)`;

export interface Tidings {
  incident: string;
  /** JSON */
  problem?: string;
  /** Who is to hear of the problem. The ending goes to all who did. */
  to: Pick<DestinationRow, "id" | "target">[];
  /** JSON */
  ending?: string;
}

export async function addNotices(tx: Sql, tidings: Tidings[], now: number): Promise<void> {
  if (tidings.length === 0) return;
  const destinations = new Map(tidings.flatMap(({ to }) => to.map(({ id, target }) => [id, target] as const)));
  const fresh = [...destinations].map(([id, target]) => ({ id, target, level: 0, lastAt: 0, nextAt: 0 }));
  await insertMany(tx, "destinations", fresh);

  const rows = tidings.flatMap(({ incident, problem, to }) =>
    to.map(({ id }) => ({ id: `${id} ${incident}`, destination: id, incident, problem, ending: null })),
  );
  const added = new Set(await insertMany(tx, "notices", rows, "id"));
  await updateMany(
    tx,
    "notices",
    "id",
    rows.filter(({ id }) => !added.has(id)),
  );
  const endings = tidings.flatMap(({ incident, ending }) => (ending ? [{ incident, ending }] : []));
  await updateMany(tx, "notices", "incident", endings);

  const concerned = tx.db
    .selectFrom("notices")
    .select("destination")
    .where(PENDING)
    .where(
      tx.dialect.oneOf(
        "incident",
        tidings.map(({ incident }) => incident),
      ),
    );
  const idle = tx.db.updateTable("destinations").set({ pendingAt: now }).where("pendingAt", "is", null);
  await idle.where("id", "in", concerned).execute();
}

/** Those whose turn has come. One whose last message is not sent yet waits, unless that is from before `stuckBefore`. */
export function dueDestinations({ db }: Sql, when: { now: number; pendingBy: number; stuckBefore: number }) {
  const unsent = sql<boolean>`exists (
    select 1 from outbox where "messageId" = destinations."lastMessageId" and "dueAt" is not null)`;
  return db
    .selectFrom("destinations")
    .selectAll()
    .where("pendingAt", "<=", when.pendingBy)
    .where("nextAt", "<=", when.now)
    .where((eb) => eb("lastAt", "<", when.stuckBefore).or(eb.not(unsent)))
    .orderBy("pendingAt")
    .limit(50)
    .execute();
}

export function pendingNotices({ db }: Sql, destination: string, limit: number): Promise<NoticeRow[]> {
  const pending = db.selectFrom("notices").selectAll().where(PENDING).where("destination", "=", destination);
  return pending.orderBy("incident").limit(limit).execute();
}

/** Notes that these notices are in messages now. */
export async function settleNotices(tx: Sql, notices: NoticeRow[], destinations: DestinationRow[]): Promise<void> {
  const ended = notices.flatMap(({ id, ending }) => (ending ? id : []));
  await tx.db.deleteFrom("notices").where(tx.dialect.oneOf("id", ended)).execute();
  const open = notices.flatMap(({ id, ending, thread }) => (ending ? [] : { id, thread, problem: null }));
  await updateMany(tx, "notices", "id", open);
  await updateMany(tx, "destinations", "id", destinations);
}

/** After a clock stepped back, nobody waits for a time that it had shown. */
export async function rewindDestinations({ db }: Sql, now: number): Promise<void> {
  await db.updateTable("destinations").set({ lastAt: 0, nextAt: 0 }).where("lastAt", ">", now).execute();
  await db.updateTable("destinations").set({ pendingAt: now }).where("pendingAt", ">", now).execute();
}
