// What the API answers with. Times are ISO text in UTC, and durations are milliseconds.
import type { Json } from "../base/json.js";
import { alertSummary } from "./alert-shapes.js";
import { anything, flag, integer, list, map, object, orNull, text, time, word } from "./schema.js";

const RUN_STATUSES = [
  "queued",
  "running",
  "succeeded",
  "failed",
  "timed-out",
  "cancelled",
  "interrupted",
  "skipped",
  "missed",
] as const;

/** When several hold, the task's state is the first of them. */
export const TASK_STATES = [
  "remote",
  "unknown",
  "held",
  "paused",
  "running",
  "disabled",
  "unplaced",
  "waiting",
  "failing",
  "queued",
  "scheduled",
  "on-event",
  "manual",
] as const;

export const runStatus = word(RUN_STATUSES);
export const taskState = word(TASK_STATES);
export const json = anything<Json>("Any JSON value.");
export const error = object({ error: text("What went wrong, written for a person.") });
export const done = object({ ok: flag() });
export const resumed = object({ ok: flag(), resumed: flag("False if the task was neither paused nor held.") });

export const identity = object({ name: text("As the audit records it."), role: word(["viewer", "operator"]) });

const commitInfo = object({ commit: text(), author: text(), email: text(), subject: text(), at: time() });
const rejection = orNull(object({ commit: text("The head of the branch, not applied."), errors: list(text()) }));
const trouble = orNull(object({ kind: word(["fetch", "apply"]), message: text(), since: time() }));
const following = { commit: orNull(text("The commit that is live on the node.")), rejected: rejection, trouble };

export const sync = object(following);

export const node = object({
  name: text(),
  alive: flag(),
  state: word(["up", "drained", "stopping", "stopped", "silent", "lost"]),
  drained: flag(),
  ...following,
  labels: map(text()),
  url: text(),
  version: text(),
  skew: integer("How far its clock is ahead of the database's."),
  startedAt: time(),
  seenAt: time(),
  tasks: integer("How many tasks are placed on it."),
});

export const worker = object({
  name: text(),
  pid: integer(),
  threadId: integer(),
  kind: word(["pool", "isolated", "plain", "service"]),
  task: orNull(text()),
  runId: orNull(text()),
});

export const status = object({
  node: text("The node that answers."),
  mode: word(["standalone", "clustered", "remote"]),
  url: text(),
  version: text(),
  environment: orNull(text()),
  now: time("The fleet's time."),
  ready: flag(),
  ...following,
  commitInfo: orNull(commitInfo),
  fetchedAt: orNull(time("When the remote last answered.")),
  outage: orNull(object({ message: text("Why the database cannot be reached."), since: time() })),
  waitingFor: orNull(object({ nodes: integer("`cluster.minNodes`, until that many have been up together.") })),
  saved: list(object({ commit: text(), folder: text() }), "Files that tasks wrote into checkouts since retired."),
  nodes: list(node),
  taskCount: integer(),
  alerts: orNull(alertSummary),
});

const runFields = {
  id: text(),
  task: text(),
  scope: text("For a fan-out, the node or `label=value`. Otherwise empty."),
  trigger: text(),
  scheduledAt: time(),
  lastScheduledAt: orNull(time("The last firing of a record that stands for several.")),
  startedAt: orNull(time("Of the latest attempt.")),
  finishedAt: orNull(time()),
  status: runStatus,
  reason: orNull(text()),
  count: integer("How many firings the record stands for."),
  node: orNull(text()),
  commit: orNull(text()),
  attempt: integer("How many attempts have started."),
  exitCode: orNull(integer()),
  checkpoint: orNull(text()),
  output: json,
  rollback: orNull(word(["done", "partial", "pending", "failed"])),
};

export const run = object(runFields);

const outcome = {
  reason: orNull(text()),
  exitCode: orNull(integer()),
  startedAt: orNull(time()),
  finishedAt: orNull(time()),
};

export const step = object({
  name: text(),
  status: word(["waiting", ...RUN_STATUSES]),
  ...outcome,
  output: json,
  rollback: orNull(word(["running", "done", "failed", "none"])),
});

export const attempt = object({
  attempt: integer(),
  status: runStatus,
  node: orNull(text()),
  commit: orNull(text()),
  ...outcome,
});

export const runDetail = object({
  ...runFields,
  input: json,
  steps: list(step, "Empty unless the task is a group."),
  attempts: list(attempt, "Those that were followed by a retry."),
  readyAt: orNull(time("When a queued run may start.")),
  queue: orNull(text()),
  cancel: orNull(text("Why it has been asked to stop.")),
  logSize: integer(),
});

export const log = object({
  pieces: list(
    object({
      omitted: integer("How many bytes before this piece were not kept."),
      data: text("A character may be split between pieces.", { contentEncoding: "base64" }),
    }),
  ),
  position: integer("Pass as `position` to read on."),
  more: flag("More can be read at once."),
  done: flag("The run has ended and this is the end of its log."),
});

/** A run, as a mark in a strip or a point in a chart. */
export const result = object({
  id: text(),
  status: runStatus,
  scheduledAt: time(),
  count: integer(),
  duration: orNull(integer()),
  commit: orNull(text()),
});

const taskFields = {
  name: text(),
  state: taskState,
  nodes: list(text(), "Where it is placed now."),
  next: orNull(time("Its next firing.")),
  description: orNull(text()),
  tags: list(text()),
  triggers: list(text(), "In words."),
  pause: orNull(object({ actor: text(), reason: orNull(text()), at: time(), until: orNull(time()) })),
  recent: list(result, "Newest first."),
};

export const task = object(taskFields);

export const taskDetail = object({
  ...taskFields,
  timezone: text(),
  firings: list(object({ at: time(), skippedBy: orNull(text("The calendar that holds it.")) }), "The next ten."),
  active: list(run, "Queued, running, or holding the task."),
  lastSuccessAt: orNull(time()),
  file: text(),
  line: integer(),
  yaml: orNull(text("The file that defines it, as of the live commit.")),
  editUrl: orNull(text("The file on the forge.")),
});

export const overview = object({
  states: map(integer(), "How many tasks are in each state."),
  tags: list(text()),
  attention: list(task, "Held, failing or unplaced: the first 20."),
  running: list(run, "The newest 20."),
  upcoming: list(object({ task: text(), at: time() }), "The next 20 tasks to fire, each once."),
});

export const why = object({
  task: text(),
  at: orNull(time("The time that the sentence is about.")),
  verdict: text("The case, in a word."),
  sentence: text(),
  run: orNull(text()),
  commit: orNull(text()),
});

export const auditEntry = object({
  at: time(),
  kind: word([
    "commit",
    "added",
    "changed",
    "removed",
    "applied",
    "rejected",
    "run",
    "pause",
    "resume",
    "cancel",
    "drain",
    "undrain",
    "forget",
  ]),
  task: orNull(text()),
  node: orNull(text()),
  commit: orNull(text()),
  actor: orNull(text("The operator, or the commit's author.")),
  summary: text(),
  runs: list(text()),
  errors: list(text()),
});

export const timeline = object({
  now: time(),
  bucketSize: integer(),
  buckets: list(
    object({
      at: time("Where it begins."),
      succeeded: integer("Runs that started in it, by how they stand now."),
      failed: integer("Also timed out, interrupted or cancelled."),
      running: integer("Also waiting for a retry."),
      due: integer("Firings, for the present bucket and those to come."),
      tasks: integer("How many tasks those firings belong to."),
      sample: list(text(), "Up to five of those tasks."),
    }),
  ),
});
