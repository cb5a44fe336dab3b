// Tasks that leave their own evidence, so that tests judge by what ran and not by what Rota says.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { linesOf, tempDir } from "./files.js";

export const EVERY_SECOND = [{ every: "1s" }];

/** Task files, from an object of task definitions. `null` removes a task. */
export function taskFiles(tasks, settings = undefined) {
  const files = Object.entries(tasks).map(([name, task]) => [`tasks.d/${name}.yaml`, task && JSON.stringify(task)]);
  return Object.fromEntries(settings ? [...files, ["rota.yaml", JSON.stringify(settings)]] : files);
}

export function evidence() {
  const dir = tempDir();
  return {
    dir,
    /** A command that notes its run under `name`. */
    mark: (name, extra = "") =>
      `echo "$ROTA_SCHEDULED_AT $ROTA_NODE $ROTA_ATTEMPT $$ $ROTA_TASK ${extra}" >> ${dir}/${name}`,
    marks: (name) =>
      linesOf(join(dir, name)).map((line) => {
        const [at, node, attempt, pid, task, ...extra] = line.split(" ");
        return { at: Date.parse(at), node, attempt: Number(attempt), pid: Number(pid), task, extra: extra.join(" ") };
      }),
    /** A command that waits until the test calls `open`. */
    gate: (name = "gate") => `until [ -e ${dir}/${name} ]; do sleep 0.05; done`,
    open: (name = "gate") => writeFileSync(join(dir, name), ""),
  };
}

/** Waits until `list()` has grown by `count`. */
export async function more(list, count = 1) {
  const wanted = (await list()).length + count;
  await expect.poll(async () => (await list()).length).toBeGreaterThanOrEqual(wanted);
}

export function isAlive(pid) {
  const stat = `/proc/${pid}/stat`;
  try {
    process.kill(pid, 0);
    // A killed process that nobody has collected yet is as good as gone.
    return !existsSync(stat) || !/\) Z /.test(readFileSync(stat, "utf8"));
  } catch {
    return false;
  }
}

/** A task that fires every second has one record for each second from its first record to its last. */
export function expectNoGap(runs) {
  const seconds = runs.flatMap((run) =>
    Array.from({ length: run.count }, (_, n) => Date.parse(run.scheduledAt) / 1000 + n),
  );
  seconds.sort((a, b) => a - b);
  expect(seconds.length).toBeGreaterThan(1);
  expect(seconds).toEqual(seconds.map((_, index) => seconds[0] + index));
}

export function expectOnce(marks) {
  const keys = marks.map(({ task, at, attempt }) => `${task} ${at} ${attempt}`);
  expect(keys).toEqual([...new Set(keys)]);
}
