import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { startAgent } from "../support/agent.js";
import { shiftedClock } from "../support/clock.js";
import { tempDir } from "../support/files.js";
import { makeRepo } from "../support/repo.js";
import { EVERY_SECOND, evidence, expectNoGap, expectOnce, isAlive, more, taskFiles } from "../support/tasks.js";

const YEAR = 365 * 86400_000;

test("after repeated kill -9, no firing has started twice, no child is left, and every due time has a record", async () => {
  const { dir, mark, marks } = evidence();
  const script = `import { appendFileSync } from "node:fs";
    export default (ctx) => appendFileSync("${dir}/all", [ctx.scheduledAt, ctx.node, ctx.attempt, process.pid, ctx.task].join(" ") + "\\n");`;
  const tasks = {
    quick: { triggers: EVERY_SECOND, catchUp: "all", run: mark("all") },
    slow: { triggers: EVERY_SECOND, overlap: "allow", run: `${mark("all")}; sleep 999 & wait` },
    retried: { triggers: EVERY_SECOND, retry: { attempts: 2, delay: "100ms" }, run: `${mark("all")}; sleep 0.7` },
    script: { triggers: EVERY_SECOND, script: "job.mjs" },
  };
  const repo = makeRepo({ ...taskFiles(tasks), "job.mjs": script });
  const stateDir = tempDir();
  // Each kill falls at another point of the second: before a claim, between claim and start, and mid-run.
  for (const phase of [0, 3, 8, 20, 60, 400, 720, 990]) {
    const agent = await startAgent(repo, { stateDir });
    await more(() => marks("all"));
    await sleep((phase - (Date.now() % 1000) + 1000) % 1000);
    await agent.stop("SIGKILL");
    await expect.poll(() => marks("all").filter(({ pid }) => isAlive(pid))).toEqual([]);
  }
  const restartedAt = Date.now();
  const agent = await startAgent(repo, { stateDir });
  await more(() => marks("all"), 4);
  expectOnce(marks("all"));
  for (const name of Object.keys(tasks)) expectNoGap(await agent.runs(name));
  const cutOff = (await agent.runs("slow")).filter((run) => run.startedAt && Date.parse(run.startedAt) < restartedAt);
  expect(new Set(cutOff.map(({ status }) => status))).toEqual(new Set(["interrupted"]));
});

test("the last checkpoint and the log outlast a crash", async () => {
  const repo = makeRepo(taskFiles({ job: { run: "echo '::checkpoint row 4182'; echo working; sleep 999" } }));
  const agent = await startAgent(repo);
  await agent.cli("run", "job");
  await expect.poll(async () => (await agent.cli("logs", "job")).stdout).toContain("working");
  await agent.stop("SIGKILL");
  const again = await startAgent(repo, { stateDir: agent.stateDir });
  await expect.poll(() => again.runs("job")).toMatchObject([{ status: "interrupted", checkpoint: "row 4182" }]);
  expect((await again.cli("logs", "job")).stdout).toContain("working");
});

test("SIGTERM starts nothing new and waits for runs", async () => {
  const { mark, marks, gate, open } = evidence();
  const tasks = {
    long: { triggers: ["startup"], run: `${mark("long")}; ${gate()}` },
    tick: { triggers: EVERY_SECOND, run: mark("tick") },
  };
  const repo = makeRepo(taskFiles(tasks));
  const agent = await startAgent(repo);
  await expect.poll(() => marks("long")).toHaveLength(1);
  const exited = agent.stop();
  await expect.poll(agent.output).toContain("waiting for");
  const stoppedAt = Date.now();
  await expect.poll(Date.now).toBeGreaterThan(stoppedAt + 1500);
  expect(await agent.ready()).toBe(false);
  open();
  expect(await exited).toBe(0);
  expect(marks("tick").filter(({ at }) => at > stoppedAt)).toEqual([]);
  const again = await startAgent(repo, { stateDir: agent.stateDir });
  expect((await again.runs("long")).at(-1).status).toBe("succeeded");
});

test.each([["--drain"], ["a second signal"]])("%s stops the runs that are waited for", async (how) => {
  const { mark, marks } = evidence();
  const repo = makeRepo(taskFiles({ long: { triggers: ["deploy"], run: `${mark("long")}; sleep 999` } }));
  const agent = await startAgent(repo, { args: how === "--drain" ? ["--drain", "200ms"] : [] });
  await expect.poll(() => marks("long")).toHaveLength(1);
  agent.stop();
  if (how !== "--drain") await expect.poll(() => agent.child.kill() === false).toBe(true);
  expect(await agent.exited).toBe(0);
  expect(isAlive(marks("long")[0].pid)).toBe(false);
  const again = await startAgent(repo, { stateDir: agent.stateDir });
  expect(await again.runs("long")).toMatchObject([
    { status: "interrupted", reason: expect.stringContaining("was stopped") },
  ]);
});

test("down for a month, a one-second task starts at once, with one missed record", async () => {
  const { mark, marks } = evidence();
  const repo = makeRepo(taskFiles({ job: { triggers: EVERY_SECOND, run: mark("job") } }));
  const agent = await startAgent(repo);
  await more(() => marks("job"));
  await agent.stop();
  const { env } = shiftedClock(join(tempDir(), "clock"), 30 * 86400_000);
  const later = await startAgent(repo, { stateDir: agent.stateDir, env });
  await more(() => marks("job"));
  const stretches = (await later.runs("job")).filter(({ count }) => count > 100);
  expect(stretches).toMatchObject([{ status: "missed", count: expect.closeTo(30 * 86400, -3) }]);
});

test("a clock that steps back starts nothing early or twice", async () => {
  const { mark, marks } = evidence();
  const clock = shiftedClock(join(tempDir(), "clock"));
  const agent = await startAgent(makeRepo(taskFiles({ job: { triggers: EVERY_SECOND, run: mark("job") } })), clock);
  await more(() => marks("job"), 3);
  clock.shift(-3000);
  await more(() => marks("job"), 3);
  expectOnce(marks("job"));
  const runs = await agent.runs("job");
  expectNoGap(runs);
  expect(runs.filter((run) => run.startedAt && Date.parse(run.startedAt) < Date.parse(run.scheduledAt))).toEqual([]);
});

test("after a clock jumps years ahead and returns, tasks fire again and no history was pruned", async () => {
  const { mark, marks } = evidence();
  const clock = shiftedClock(join(tempDir(), "clock"));
  const repo = makeRepo(taskFiles({ job: { triggers: EVERY_SECOND, run: mark("job") }, old: { run: "true" } }));
  const first = await startAgent(repo, clock);
  for (let count = 0; count < 12; count++) await first.cli("run", "old");
  await more(() => marks("job"));
  clock.shift(5 * YEAR);
  await expect.poll(() => marks("job").at(-1).at).toBeGreaterThan(Date.now() + YEAR);
  // History is trimmed at each start.
  await first.stop();
  const agent = await startAgent(repo, { ...clock, stateDir: first.stateDir });
  await more(() => marks("job"), 2);
  clock.shift(0);
  const returnedAt = Date.now();
  await expect
    .poll(() => marks("job").filter(({ at }) => at > returnedAt && at < returnedAt + YEAR).length)
    .toBeGreaterThan(1);
  expectOnce(marks("job"));
  expectNoGap((await agent.runs("job")).filter((run) => Date.parse(run.scheduledAt) < returnedAt + YEAR));
  expect(await agent.runs("old")).toHaveLength(12);
});

test("on a full disk logs go first, nothing starts unrecorded, and the commit is retried", async () => {
  const { mark, marks } = evidence();
  const repo = makeRepo(taskFiles({ job: { triggers: EVERY_SECOND, run: `${mark("job")}; echo said` } }));
  const stateDir = tempDir();
  // The agent gets a small disk of its own, which the test reaches through /proc.
  const wrap = [
    "unshare",
    "--map-root-user",
    "--mount",
    "sh",
    "-c",
    'mount -t tmpfs -o size=64m tmpfs "$0" && exec "$@"',
    stateDir,
  ];
  const agent = await startAgent(repo, { stateDir, wrap, seenAt: (pid) => `/proc/${pid}/root${stateDir}` });
  const inside = (command) => execFileSync("sh", ["-c", `${command} 2>/dev/null; true`], { cwd: agent.stateDir });
  const latestLog = async () => {
    const run = (await agent.runs("job")).find(({ status }) => status === "succeeded");
    return (await agent.cli("logs", run.id)).stdout;
  };
  await expect.poll(latestLog).toBe("said\n");

  inside("head -c 48m /dev/zero > most");
  await more(() => marks("job"), 2);
  await expect.poll(latestLog).not.toContain("said");

  inside("cat /dev/zero > rest");
  const next = repo.commit({ "big.txt": "x".repeat(2 ** 20) });
  expect((await agent.cli("sync")).code).toBe(1);
  await expect.poll(agent.output).toContain("nothing can start");
  expect((await agent.json("status")).rejected).toBeNull();

  inside("rm most rest");
  await expect.poll(async () => (await agent.json("status")).commit).toBe(next);
  await more(() => marks("job"), 2);
  const started = marks("job");
  const runs = await agent.runs("job");
  expectNoGap(runs);
  expectOnce(started);
  const recorded = runs.filter((run) => run.startedAt).map((run) => Date.parse(run.scheduledAt));
  expect(recorded).toEqual(expect.arrayContaining(started.map(({ at }) => at)));
});

test("a gigabyte of output keeps its head and tail, with flat memory", async () => {
  const run = "echo first; printf 'nul \\0 \\377\\n'; head -c 1G /dev/zero | tr '\\0' x; echo; echo last; exit 3";
  const agent = await startAgent(makeRepo(taskFiles({ job: { run } }, { history: { logPerRun: "1MB" } })));
  expect((await agent.cli("run", "job", "--wait", "--json")).code).toBe(1);
  expect(await agent.runs("job")).toMatchObject([{ status: "failed", exitCode: 3 }]);
  const { stdout } = await agent.cli("logs", "job");
  expect([stdout.slice(0, 11), stdout.slice(-6)]).toEqual(["first\nnul \0", "\nlast\n"]);
  expect(stdout).toContain("omitted");
  expect(stdout.length).toBeLessThan(1.2e6);
  const peak = Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${agent.child.pid}/status`, "utf8"))[1]);
  expect(peak).toBeLessThan(400_000);
});

test("history keeps a task's last ten runs, and logs stay within their total", async () => {
  const history = { keep: "1s", logPerRun: "100KB", logTotal: "200KB" };
  const agent = await startAgent(makeRepo(taskFiles({ job: { run: "head -c 90000 /dev/zero" } }, { history })));
  for (let count = 0; count < 13; count++) await agent.cli("run", "job", "--wait");
  await expect.poll(() => agent.runs("job")).toHaveLength(10);
  const runs = await agent.runs("job");
  await expect.poll(async () => (await agent.cli("logs", runs[3].id)).stdout).not.toContain("\0");
  expect((await agent.cli("logs", runs[0].id)).stdout).toHaveLength(90_000);
});
