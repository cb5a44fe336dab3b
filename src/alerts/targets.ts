// Who is told.
import { createHash } from "node:crypto";
import { Memo } from "../base/memo.js";
import type { Notify, Revision } from "../config/model.js";
import type { Target } from "./model.js";

function targetsOf({ email, webhook }: Pick<Notify, "email" | "webhook">): Target[] {
  return [...[...new Set(email)].map((email) => ({ email })), ...(webhook ? [{ webhook }] : [])];
}

/** A task's own `notify`, or the fleet's. */
export function notifyOf(revision: Revision, task: string | null): Notify {
  return (task !== null && revision.tasks.get(task)?.notify) || revision.settings.notify;
}

const everyTarget = new WeakMap<Revision, Target[]>();

/** Every address and webhook that a revision names, once each. */
export function allTargets(revision: Revision): Target[] {
  let all = everyTarget.get(revision);
  if (!all) {
    const { notify, digest } = revision.settings;
    const lists = [notify, ...(digest ? [digest] : []), ...[...revision.tasks.values()].map((task) => task.notify)];
    all = [...new Map(lists.flatMap(targetsOf).map((target) => [JSON.stringify(target), target])).values()];
    everyTarget.set(revision, all);
  }
  return all;
}

/** What concerns no task goes to the fleet's `notify`. If that names nobody, it concerns everyone. */
export function targetsFor(revision: Revision, task: string | null): Target[] {
  const targets = targetsOf(notifyOf(revision, task));
  return targets.length === 0 && task === null ? allTargets(revision) : targets;
}

const ids = new Memo<string, string>(20_000);

export function destinationOf(target: Target): { id: string; target: string } {
  const text = JSON.stringify(target);
  return { id: ids.get(text, () => createHash("sha256").update(text).digest("hex").slice(0, 16)), target: text };
}

/** Safe to show: whoever has a webhook's whole URL can post to it. */
export function nameOf(target: Target): string {
  if ("email" in target) return target.email;
  const { webhook } = target;
  if (typeof webhook !== "string") return `webhook (secret ${webhook.secret})`;
  return URL.canParse(webhook) ? `webhook (${new URL(webhook).host})` : "webhook";
}
