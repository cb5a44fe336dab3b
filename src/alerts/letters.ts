// Writes up notices: one in full, or many in one message.

import { stripVTControlCharacters } from "node:util";
import { shortCommit } from "../base/commit.js";
import { formatDuration, SECOND } from "../base/time.js";
import { counted } from "../base/words.js";
import type { Revision } from "../config/model.js";
import type { CommitInfo } from "../source/model.js";
import { runWithTail } from "../store/incidents.js";
import type { Sql } from "../store/store.js";
import { clip } from "./book.js";
import type { Letter, Notice, Part, Surroundings } from "./model.js";
import { commandFor, effectOf, firstLine, headingOf, timeIn } from "./wording.js";

const TAIL_BYTES = 4096;
const TAIL_LINES = 30;
/** Of many problems, so many are told in full, so many more get a line, and the rest are named. */
const IN_FULL = 5;
const LISTED = 50;
/** A message does not wait longer than this to learn who changed a task. */
const GIT_TIME = 3 * SECOND;

type Facts = [name: string, value: string | false | null | undefined][];

const known = (facts: Facts) => facts.filter((fact): fact is [string, string] => Boolean(fact[1]));

function tailOf(log: string): string {
  const lines = stripVTControlCharacters(log).trimEnd().split(/\r*\n/).slice(-TAIL_LINES);
  // A progress bar redraws its line, and only the last drawing counts.
  return lines.map((line) => line.slice(line.lastIndexOf("\r") + 1)).join("\n");
}

/** The step that failed the run: the last to fail, since earlier ones were allowed to. */
function failedStep(journal: string | null): string | undefined {
  const steps = JSON.parse(journal ?? "[]") as { name: string; status: string }[];
  return steps.findLast(({ status }) => !["succeeded", "skipped", "waiting"].includes(status))?.name;
}

function inTime<T>(asking: Promise<T>): Promise<T | undefined> {
  return new Promise((resolve) => {
    setTimeout(resolve, GIT_TIME, undefined).unref();
    asking.then(resolve, () => resolve(undefined));
  });
}

export class Writer {
  /** A notice that goes to many is looked into once. */
  readonly #parts = new Map<string, Promise<Part>>();

  /** Without a `store`, letters tell nothing of runs. */
  constructor(
    private readonly around: Surroundings,
    private readonly live: { commit: string; revision: Revision } | undefined,
    readonly now: number,
    private readonly store?: Sql,
  ) {}

  time(instant: number): string {
    return timeIn(this.live?.revision.settings.timezone ?? "UTC", instant);
  }

  letter(content: Omit<Letter, "footer">): Letter {
    const { node, environment } = this.around;
    const subject = clip(`[rota${environment ? ` ${environment}` : ""}] ${content.subject}`, 150);
    const footer = `Rota on ${node}${environment ? ` (${environment})` : ""}, ${this.time(this.now)}`;
    return { ...content, subject, footer };
  }

  /** The notices are all problems or all endings. */
  async about(notices: Notice[]): Promise<Letter> {
    const first = notices[0] as Notice;
    const ended = first.event === "ended";
    const tone = !ended ? "bad" : notices.every(({ outcome }) => outcome) ? "neutral" : "good";
    if (notices.length === 1) {
      const heading = headingOf(first);
      const subject = first.kind === "failing" && !ended ? `${heading}: ${firstLine(first.reason)}` : heading;
      const part = ended ? this.#ending(first) : await this.#problem(first);
      return this.letter({ tone, subject, heading, parts: [part], notices });
    }

    // What is wrong with the fleet often explains the rest, and what is new matters more than a reminder.
    const rank = ({ task, event }: Notice): number => (task === null ? 0 : 1) + (event === "reminder" ? 2 : 0);
    const sorted = notices.toSorted((a, b) => rank(a) - rank(b) || a.at - b.at);
    const inFull = ended ? [] : sorted.slice(0, notices.length > IN_FULL ? 2 : IN_FULL);
    const parts: Part[] = [];
    for (const notice of inFull) parts.push({ heading: headingOf(notice), ...(await this.#problem(notice)) });
    const noteOf = ({ outcome, reason, at, since }: Notice): string =>
      ended ? (outcome ?? `after ${formatDuration(Math.max(at - since, 0), 2)}`) : reason;
    const rest = sorted.slice(inFull.length).map((notice): [string, string] => [headingOf(notice), noteOf(notice)]);
    parts.push(...listed(rest, inFull.length > 0 ? `${rest.length} more` : undefined));

    const tasks = notices.every(({ kind, outcome }) => kind === "failing" && !outcome);
    const old = notices.every(({ event }) => event === "reminder");
    const state = tasks ? (ended ? "recovered" : old ? "are still failing" : "failed") : ended ? "ended" : "are open";
    const heading = `${counted(notices.length, tasks ? "task" : "incident")} ${state}`;
    const some = sorted.slice(0, 3).map((notice) => (tasks ? notice.task : headingOf(notice)));
    const subject = `${heading}: ${[...new Set(some)].join(", ")}${notices.length > 3 ? ", …" : ""}`;
    return this.letter({ tone, subject, heading, parts, notices: sorted });
  }

  #ending({ kind, outcome, since, at, count, reason }: Notice): Part {
    const facts: Facts = [
      ["Closed because", outcome],
      ["Began", this.time(since)],
      ["Lasted", at >= since && formatDuration(Math.max(at - since, SECOND), at - since < 60 * SECOND ? 1 : 2)],
      ["Failed runs", kind === "failing" && String(count)],
      [kind === "failing" ? "Last error" : "It was", firstLine(reason)],
    ];
    return { facts: known(facts) };
  }

  #problem(notice: Notice): Promise<Part> {
    const key = `${notice.id} ${notice.at}`;
    const part = this.#parts.get(key) ?? this.#lookInto(notice);
    this.#parts.set(key, part);
    return part;
  }

  async #lookInto(notice: Notice): Promise<Part> {
    const { kind, runId, count, mark } = notice;
    const { source, environment } = this.around;
    const task = this.live?.revision.tasks.get(notice.task ?? "");
    const run = runId && this.store ? await runWithTail(this.store, runId, TAIL_BYTES) : undefined;
    const commit = run?.commit ?? this.live?.commit;
    let change: CommitInfo | undefined;
    if (kind === "rejected" && mark) change = await inTime(source.describe(mark));
    else if (task && commit) change = (await inTime(source.history(commit, { ...task, environment }, 1)))?.[0];

    const took = run?.startedAt && run.finishedAt && formatDuration(run.finishedAt - run.startedAt, 2);
    const attempts = run && run.attempt > 1 ? `, on attempt ${run.attempt}` : "";
    const facts: Facts = [
      ["Task", task && `${task.name}${task.description ? `: ${clip(task.description, 200)}` : ""}`],
      ["Node", run?.node],
      ["Step", run && failedStep(run.steps)],
      ["Last checkpoint", run?.checkpoint && clip(run.checkpoint, 500)],
      ["Rollback", run?.rollback],
      ["Scheduled", run && this.time(run.scheduledAt)],
      ["Result", run && `${run.status}${took ? ` after ${took}` : ""}${attempts}`],
      ["Failures in a row", kind === "failing" && count > 1 && String(count)],
      ["Firings lost", (kind === "missed" || kind === "overrun") && String(count)],
      ["Since", (!run || count > 1) && this.time(notice.since)],
      [task ? "Last change" : "Commit", change && `${shortCommit(change.commit)} ${clip(change.subject, 200)}`],
      ["Author", change && `${change.author} <${change.email}>, ${this.time(change.at)}`],
    ];
    const url = task && source.webUrl(task.file, task.line);
    return {
      error: notice.reason,
      facts: known(facts),
      log: run && tailOf(run.tail),
      text: effectOf(notice),
      command: commandFor(notice),
      link: task && url ? { label: task.file, url } : undefined,
    };
  }
}

/** A line for each of the first entries. The others are still named, so that none goes untold. */
export function listed(entries: [name: string, note: string][], heading?: string): Part[] {
  if (entries.length === 0) return [];
  const list = entries.slice(0, LISTED).map(([name, note]): [string, string] => [name, clip(firstLine(note), 160)]);
  const others = entries.slice(LISTED).map(([name]) => name);
  return [
    { heading, list, text: others.length > 0 ? `Also: ${others.join(", ")}.` : undefined, command: "rota alerts" },
  ];
}
