// Gathers the notices that wait for each destination into messages, and spaces those out when there are many.
import { setImmediate } from "node:timers/promises";
import { MINUTE, SECOND } from "../base/time.js";
import type { DestinationRow, NoticeRow } from "../store/alert-tables.js";
import { dueDestinations, pendingNotices } from "../store/notices.js";
import type { Sql } from "../store/store.js";
import type { Writer } from "./letters.js";
import { type Message, messageFrom } from "./message.js";
import type { Notice, Target } from "./model.js";

/** What breaks together is noticed within this. */
export const GATHER = 2 * SECOND;
/** The wait after each further message. Every `COOLING` without one goes a step back. */
const GAPS = [5 * SECOND, 15 * SECOND, 45 * SECOND, 2 * MINUTE, 5 * MINUTE];
const COOLING = 10 * MINUTE;
/** While a destination's last message is not sent, the next one keeps gathering for up to this long. */
const STUCK = 15 * MINUTE;
const MOST_NOTICES = 1000;

export function paced({ level, lastAt }: Pick<DestinationRow, "level" | "lastAt">, now: number) {
  const step = Math.min(Math.max(level - Math.floor((now - lastAt) / COOLING), 0), GAPS.length - 1);
  return { level: step + 1, lastAt: now, nextAt: now + (GAPS[step] as number) };
}

export interface Composed {
  messages: Message[];
  notices: NoticeRow[];
  destinations: DestinationRow[];
}

/** A message for the problems, then one for the endings. `threads` are by incident, and gain the new ones. */
async function write(writer: Writer, notices: NoticeRow[], targets: Target[], threads: Map<string, string | null>) {
  const messages: Message[] = [];
  for (const side of ["problem", "ending"] as const) {
    const told = notices.flatMap((row) => (row[side] ? (JSON.parse(row[side]) as Notice) : []));
    if (told.length === 0) continue;
    const earlier = new Set(told.flatMap(({ id }) => threads.get(id) ?? []));
    const message = messageFrom(await writer.about(told), targets, writer.now, [...earlier]);
    for (const { id } of told) threads.set(id, threads.get(id) ?? message.messageId);
    messages.push(message);
  }
  return messages;
}

export async function compose(store: Sql, writer: Writer): Promise<Composed> {
  const { now } = writer;
  // Addresses that have the same to hear share a mail.
  const alike = new Map<string, { destination: DestinationRow; notices: NoticeRow[] }[]>();
  let total = 0;
  for (const destination of await dueDestinations(store, { now, pendingBy: now - GATHER, stuckBefore: now - STUCK })) {
    if (total >= MOST_NOTICES) break;
    const notices = await pendingNotices(store, destination.id, MOST_NOTICES);
    total += notices.length;
    const mail = "email" in JSON.parse(destination.target);
    const key = mail ? notices.map(({ problem, ending, thread }) => [problem, ending, thread]).join() : destination.id;
    alike.set(key, [...(alike.get(key) ?? []), { destination, notices }]);
    await setImmediate();
  }

  const composed: Composed = { messages: [], notices: [], destinations: [] };
  for (const group of alike.values()) {
    const shared = group[0]?.notices ?? [];
    const threads = new Map(shared.map(({ incident, thread }) => [incident, thread]));
    const messages = await write(
      writer,
      shared,
      group.map(({ destination }) => JSON.parse(destination.target)),
      threads,
    );
    composed.messages.push(...messages);
    for (const { destination, notices } of group) {
      composed.notices.push(...notices.map((row) => ({ ...row, thread: threads.get(row.incident) ?? null })));
      // What did not fit follows at once.
      if (notices.length === MOST_NOTICES) continue;
      const lastMessageId = messages.at(-1)?.messageId ?? null;
      composed.destinations.push({ ...destination, ...paced(destination, now), pendingAt: null, lastMessageId });
    }
    await setImmediate();
  }
  return composed;
}
