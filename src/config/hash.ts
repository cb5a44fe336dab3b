import { createHash } from "node:crypto";
import { posix } from "node:path";
import type { Action, Notify, Step, Task } from "./model.js";

function canonical(value: unknown): string {
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  if (Array.isArray(value)) return `[${value.map(canonical)}]`;
  let text = "";
  for (const key of Object.keys(value).sort()) {
    const item = (value as Record<string, unknown>)[key];
    if (item !== undefined) text += `${text && ","}${JSON.stringify(key)}:${canonical(item)}`;
  }
  return `{${text}}`;
}

/** A list in which order and repeats mean nothing. */
const setOf = (items: unknown[]): string[] => [...new Set(items.map(canonical))].sort();

function actionMeaning(action: Action): object {
  if (action.kind === "http") return { ...action, expect: setOf(action.expect) };
  // A block of YAML ends in a newline, and the same text on one line does not.
  if (action.kind === "inline") return { ...action, code: action.code.trimEnd() };
  if (action.kind !== "run") return action;
  const { command, okExitCodes } = action;
  const line = typeof command === "string" ? { command: command.replace(/\n$/, "") } : { shell: undefined };
  return { ...action, ...line, okExitCodes: setOf(okExitCodes) };
}

function stepMeaning(step: Step): object {
  const { action, rollback, cwd } = step;
  return {
    ...step,
    action: actionMeaning(action),
    rollback: rollback && actionMeaning(rollback),
    cwd: cwd === undefined ? "." : posix.join(cwd, "."),
  };
}

/**
 * Nodes on different releases compare these, and a change fires `deploy` and restarts services. So a key that is added
 * to Task must stay undefined in tasks that do not use it. Timed triggers keep their order: the first that is due names
 * the run's trigger.
 */
export function hashOf(task: Task, ownNotify: Partial<Notify> = {}): string {
  const { tags, events, except, placement, steps } = task;
  const labels = Object.entries(placement.labels).map(([name, values]) => [name, setOf(values)]);
  const meaning = canonical({
    ...task,
    file: undefined,
    line: undefined,
    hash: undefined,
    tags: setOf(tags),
    events: setOf(
      events.map((event) => (event.kind === "after" ? { ...event, statuses: setOf(event.statuses) } : event)),
    ),
    except: setOf(except.map(({ name, ranges }) => ({ name, ranges: setOf(ranges) }))),
    placement: { ...placement, labels: setOf(labels) },
    steps: steps.map(stepMeaning),
    // A new address for the fleet's alerts must not fire every `deploy` trigger and restart every service.
    notify: { ...ownNotify, email: ownNotify.email && setOf(ownNotify.email) },
  });
  return createHash("sha256").update(meaning).digest("hex").slice(0, 32);
}

/** The id that git gives this content. */
export function blobId(bytes: Uint8Array): string {
  return createHash("sha1").update(`blob ${bytes.length}\0`).update(bytes).digest("hex");
}
