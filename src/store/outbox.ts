// Messages, from when they are written until a server has taken them.
import { type Insertable, sql } from "kysely";
import type { OutboxRow, OutboxTable } from "./alert-tables.js";
import { insertMany } from "./batch.js";
import { type Sql, transact } from "./store.js";

export type NewMessage = Insertable<OutboxTable>;

/** Leads both databases to the index of due times. */
const ANY_CHANNEL = sql<boolean>`channel in ('mail', 'webhook')`;

export async function addMessages(tx: Sql, messages: NewMessage[]): Promise<void> {
  await insertMany(tx, "outbox", messages);
}

/** Takes the messages that have been due longest. No other node takes them before `until`. */
export async function claimMessages(
  { db }: Sql,
  claim: { channel: OutboxRow["channel"]; node: string; now: number; until: number; limit: number },
): Promise<OutboxRow[]> {
  const overtakes = sql<boolean>`exists (
    select 1 from outbox as earlier where earlier."messageId" = outbox."inReplyTo" and earlier."dueAt" is not null)`;
  const due = await db
    .selectFrom("outbox")
    .select("seq")
    .where("channel", "=", claim.channel)
    .where("dueAt", "<=", claim.now)
    .where((eb) => eb.not(overtakes))
    .orderBy("dueAt")
    .orderBy("seq")
    .limit(claim.limit)
    .execute();
  if (due.length === 0) return [];
  // Of two nodes that chose the same message, the second finds that it is no longer due.
  return db
    .updateTable("outbox")
    .set({ dueAt: claim.until, claimedBy: claim.node })
    .where(
      "seq",
      "in",
      due.map(({ seq }) => seq),
    )
    .where("dueAt", "<=", claim.now)
    .returningAll()
    .execute();
}

/** Replaces claimed messages, by `seq`, with what is left of each: nothing, a part to try again, a refused part. */
export function settleMessages(store: Sql, left: Map<number, NewMessage[]>): Promise<void> {
  return transact(store, async (tx) => {
    const gone = await tx.db
      .deleteFrom("outbox")
      .where("seq", "in", [...left.keys()])
      .returning("seq")
      .execute();
    const parts = gone.flatMap(({ seq }) => left.get(seq) ?? []);
    await addMessages(
      tx,
      parts.map(({ seq, ...part }) => ({ ...part, claimedBy: null })),
    );
  });
}

/** Makes up to `limit` waiting messages due, this node's own claims among them. Returns how many. */
export async function hurryMessages({ db }: Sql, node: string, now: number, limit: number): Promise<number> {
  const waiting = db
    .selectFrom("outbox")
    .select("seq")
    .where(ANY_CHANNEL)
    .where("dueAt", ">", now)
    .where((eb) => eb("claimedBy", "is", null).or("claimedBy", "=", node));
  const hurry = db.updateTable("outbox").set({ dueAt: now, claimedBy: null }).where("seq", "in", waiting.limit(limit));
  return Number((await hurry.executeTakeFirst()).numUpdatedRows);
}

/** After a clock stepped back: makes due what would wait past `latest`, which no back-off or claim does. */
export async function rewindMessages({ db }: Sql, now: number, latest: number): Promise<void> {
  await db.updateTable("outbox").set({ dueAt: now }).where(ANY_CHANNEL).where("dueAt", ">", latest).execute();
}

export async function retryRefused({ db }: Sql, now: number): Promise<number> {
  const refused = db.updateTable("outbox").set({ dueAt: now }).where(ANY_CHANNEL).where("dueAt", "is", null);
  return Number((await refused.executeTakeFirst()).numUpdatedRows);
}

/** Deletes the refused messages but the newest `keep`. */
export async function deleteRefused({ db }: Sql, keep: number): Promise<number> {
  const refused = db.selectFrom("outbox").select("seq").where(ANY_CHANNEL).where("dueAt", "is", null);
  const newestToGo = refused.orderBy(sql`seq + 0`, "desc").limit(1).offset(keep);
  const old = db.deleteFrom("outbox").where(ANY_CHANNEL).where("dueAt", "is", null).where("seq", "<=", newestToGo);
  return Number((await old.executeTakeFirst()).numDeletedRows);
}

/** The refused ones, then those that wait. */
export async function listMessages({ db }: Sql, limit: number) {
  const some = db
    .selectFrom("outbox")
    .select(["messageId", "channel", "targets", "subject", "createdAt", "dueAt", "tries", "error"])
    .where(ANY_CHANNEL)
    .limit(limit);
  const refused = await some.where("dueAt", "is", null).execute();
  return [...refused, ...(await some.where("dueAt", "is not", null).execute())];
}

export async function countAlerts({ db }: Sql): Promise<{ incidents: number; waiting: number; refused: number }> {
  const { rows } = await sql<{ incidents: number; waiting: number; refused: number }>`
    select (select count("toldAt") from incidents) as incidents,
      count("dueAt") as waiting, count(*) - count("dueAt") as refused from outbox`.execute(db);
  return rows[0] as (typeof rows)[number];
}
