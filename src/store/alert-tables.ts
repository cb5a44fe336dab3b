// The rows that alerts keep, under the same conventions as tables.ts.
import type { Generated, Selectable } from "kysely";

/** The one row that every change to incidents, notices and tallies goes through. */
export interface AlertingRow {
  id: 1;
  /** Goes up with each change, so that a node can tell whether what it read still holds. */
  version: number;
  /** When the present digest's day began. Null while there is no digest. */
  digestAt: number | null;
}

export const INCIDENT_KINDS = [
  "failing",
  "held",
  "no-success",
  "missed",
  "overrun",
  "unplaced",
  "rejected",
  "fetch",
  "apply",
  "forming",
  "node-lost",
  "skew",
  "clock",
  "database",
] as const;

/** Something that is wrong now. The row goes when it ends. */
export interface IncidentRow {
  /** `kind:task/scope` */
  id: string;
  kind: (typeof INCIDENT_KINDS)[number];
  task: string | null;
  /** The lane's scope, or the node that it is about. */
  scope: string;
  since: number;
  /** When it last happened. */
  lastAt: number;
  /** Failures in a row, or firings lost. */
  count: number;
  reason: string;
  runId: string | null;
  /** When this changes, people are told again. For a rejection it is the commit. */
  mark: string | null;
  /** When people were last told. Null while it is too slight to tell. */
  toldAt: number | null;
  /** The ids of the destinations that were told. */
  audience: string;
}

/** A mail address or a webhook, and how soon it may get another message. */
export interface DestinationRow {
  id: string;
  /** JSON `Target` */
  target: string;
  /** Since when notices have waited for it. */
  pendingAt: number | null;
  /** Rises with each message and falls in quiet times. The higher it is, the longer the wait until `nextAt`. */
  level: number;
  lastAt: number;
  nextAt: number;
  lastMessageId: string | null;
}

/** What one destination has heard, and is yet to hear, of one incident. */
export interface NoticeRow {
  id: string;
  destination: string;
  incident: string;
  /** JSON `Notice`s that await a message. */
  problem: string | null;
  ending: string | null;
  /** The Message-ID that first told of it. */
  thread: string | null;
}

/** A task's failures since the last digest. */
export interface TallyRow {
  task: string;
  failures: number;
  lastAt: number;
  reason: string;
}

export interface OutboxTable {
  seq: Generated<number>;
  messageId: string;
  /** The message that this one answers, and does not overtake. */
  inReplyTo: string | null;
  channel: "mail" | "webhook";
  /** JSON `Target[]`: those who have not taken it yet. A secret is here by name only. */
  targets: string;
  subject: string;
  /** JSON */
  body: string;
  createdAt: number;
  /** When to try next, or when a node's claim on it lapses. Null once it is refused for good. */
  dueAt: number | null;
  claimedBy: string | null;
  tries: number;
  error: string | null;
}

export type OutboxRow = Selectable<OutboxTable>;
