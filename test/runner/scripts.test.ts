import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { inline, isAlive, jobIn, pidsIn, script, setUp } from "./support.js";

const THREAD = 'return `${process.pid}/${require("node:worker_threads").threadId}`';
const UNTIL_GO = 'ctx.log("up"); while (!require("fs").existsSync("go")) await new Promise((r) => setTimeout(r, 50));';
const GO = inline('require("fs").writeFileSync("go", "")');
const PACKAGE = { "node_modules/answer/index.js": "module.exports = 42;" };

test.each([
  ["a.js", 'import n from "answer"; export default () => n;'],
  ["a.mjs", "const n = await 42; export default async () => n;"],
  ["a.cjs", 'module.exports = () => require("answer");'],
  ["a.js", "exports.__esModule = true; exports.default = () => 42;"],
  ["a.ts", 'import n from "answer"; import { Unit } from "./unit.js"; export default (): number => n * Unit.One;'],
  ["a.js", "module.exports = { sync: () => 42 };", "sync"],
  ["a.mts", "export const sync = (): number => 42;", "sync"],
])("%s: %s", async (file, source, name = undefined) => {
  const { finish } = await setUp({ ...PACKAGE, "unit.ts": "export enum Unit { One = 1 }", [file]: source });
  expect(await finish(script(file, { export: name }))).toMatchObject({ status: "succeeded", output: 42, log: "" });
});

test("inline code has ctx, and imports from the repository", async () => {
  const { finish } = await setUp(PACKAGE);
  const code = `ctx.log("n", 1); console.error("e"); ctx.checkpoint("row secret-1"); console.log("::checkpoint two");
    return [(await import("answer")).default, ctx.task, ctx.with, ctx.input, ctx.signal.aborted] // end`;
  const more = { facts: { task: "t", input: [1] }, secrets: ["secret-1"] };
  expect(await finish(inline(code, { with: { a: 1 } }), more)).toMatchObject({
    output: [42, "t", { a: 1 }, [1], false],
    log: "n 1\ne\n::checkpoint two\n",
    checkpoints: ["row ***", "two"],
  });
});

test("a script sees the basics, its own variables, its folder and its zone", async () => {
  vi.stubEnv("AGENT_ONLY", "x");
  const { finish, dir } = await setUp({ "sub/x": "" });
  const code = "return [Object.keys(process.env), process.cwd(), new Date(0).getHours()]";
  const { output } = await finish(inline(code), { env: { A: "1", TZ: "Asia/Tokyo" }, cwd: join(dir, "sub") });
  expect(output[0].filter((name) => !/^(PATH|HOME|USER|LOGNAME|LANG|LC_)/.test(name)).sort()).toEqual(["A", "TZ"]);
  expect(output.slice(1)).toEqual([join(dir, "sub"), 9]);
});

test("workers are shared only within one version and environment", async () => {
  const { finish, runner } = await setUp();
  const where = async (more = {}) => (await finish(inline(THREAD), more)).output;
  // A busy machine may get a second worker, but the first is soon used again.
  const plain = new Set([await where()]);
  const others = [await where({ env: { A: "1" } }), await where({ version: "v2" })];
  await expect.poll(async () => plain.size === plain.add(await where()).size).toBe(true);
  expect(others.filter((other) => plain.has(other))).toEqual([]);
  const [old, current] = others.map((other) => Number.parseInt(other, 10));
  runner.retain(["v2"]);
  await expect.poll(() => isAlive(old)).toBe(false);
  const left = (await runner.workers()).map(({ pid, kind, task }) => `${pid} ${kind} ${task}`);
  expect(new Set(left)).toEqual(new Set([`${current} pool null`]));
});

test.each([
  ['throw new Error("boom")', "boom"],
  ["throw { code: 7 }", "code: 7"],
  ["syntax error", "Unexpected"],
  ["process.exit(0)", "exited with code 0"],
  ["process.exitCode = 4", "set exit code 4"],
  ['setTimeout(() => { throw new Error("late") }, 20)', "late"],
  ['Promise.reject(new Error("loose"))', "loose"],
  ["const a = {}; a.a = a; return a", "circular"],
  ['return "x".repeat(2 ** 20)', "1 MB"],
  ["const all = []; for (;;) all.push(new Array(1e6).fill(0.5))", "out of memory"],
])("%s fails that run alone", async (code, reason) => {
  const { start, finish } = await setUp();
  const neighbour = start(inline(UNTIL_GO));
  await neighbour.printed("up");
  const [bad, next] = await Promise.all([finish(inline(code)), finish(inline("return 1"))]);
  expect(bad).toMatchObject({ status: "failed", reason: expect.stringContaining(reason) });
  expect(next.status).toBe("succeeded");
  await finish(GO);
  expect(await neighbour.result).toMatchObject({ status: "succeeded", log: "up\n" });
});

test.each([
  "for (;;);",
  "await new Promise(() => {})",
  `require("child_process").execSync("trap '' TERM; echo $$ >> pids; sleep 999")`,
  `require("child_process").spawn("sh", ["-c", "echo $$ >> pids; sleep 999"], { detached: true }); for (;;);`,
  `require("child_process").execSync("mkfifo never"); require("fs").readFileSync("never")`,
])("stopping %s harms no other run", async (code) => {
  const { start, finish, dir } = await setUp();
  const neighbour = start(inline(UNTIL_GO));
  const job = start(inline(`ctx.log("up"); ${code}`));
  await Promise.all([neighbour.printed("up"), job.printed("up")]);
  const pids = await pidsIn(dir, code.includes("pids") ? 1 : 0);
  job.stop();
  expect((await job.result).status).toBe("stopped");
  expect(pids.filter(isAlive)).toEqual([]);
  await finish(GO);
  expect((await neighbour.result).status).toBe("succeeded");
});

test("the abort signal lets a script clean up, and a job stopped at once never runs", async () => {
  const { start } = await setUp();
  const code = 'ctx.log("up"); await require("events").once(ctx.signal, "abort"); ctx.log("tidy")';
  const [job, early] = [start(inline(code), { grace: 999_000 }), start(inline(code))];
  early.stop();
  await job.printed("up");
  job.stop();
  expect(await job.result).toMatchObject({ status: "stopped", log: "up\ntidy\n" });
  expect(await early.result).toMatchObject({ status: "stopped", log: "" });
});

test("work left behind ends with its run and never reaches another", async () => {
  const { finish, dir } = await setUp();
  const first = await finish(inline(`setInterval(() => {}, 5); ${THREAD}`));
  expect(first).toMatchObject({ status: "succeeded", log: expect.stringContaining("left behind") });
  await finish(inline('require("child_process").execSync("sleep 999 > /dev/null 2>&1 & echo $! >> pids")'));
  expect(isAlive((await pidsIn(dir, 1))[0])).toBe(false);
  await finish(
    inline(`const print = () => { console.log("old"); require("fs").writeSync(1, "old") };
      setInterval(() => { print(); if (globalThis.next) throw new Error("old") }, 5).unref()`),
  );
  const next = await finish(inline(`globalThis.next = true; await new Promise((r) => setTimeout(r, 50)); ${THREAD}`));
  // On a busy machine it may have gone to another worker.
  expect(next).toMatchObject({ status: "succeeded", log: expect.stringMatching(/^(rota: ignoring a failure .*\n)?$/) });
  expect(next.output).not.toBe(first.output);
});

test.each(['throw new Error("old")', "process.exit(3)"])("a leftover timer's %s fails no other task", async (code) => {
  const { finish } = await setUp();
  // Much output keeps the host behind, so that the worker may be gone before its result is read.
  const next =
    "globalThis.next = true; await new Promise((r) => setTimeout(r, 10)); for (let n = 900; n--; ) ctx.log(n)";
  const lanes = Array.from({ length: 8 }, async (_, lane) => {
    const more = { env: { LANE: String(lane) } };
    for (let round = 0; round < 8; round++) {
      await finish(inline(`setInterval(() => { if (globalThis.next) ${code} }, 1).unref()`), more);
      expect(await finish(inline(next), more)).toMatchObject({ status: "succeeded" });
    }
  });
  await Promise.all(lanes);
});

test.each([
  'process.env.A = "changed"',
  "delete process.env.A",
  'process.env = { A: "changed" }',
  'process.on("unhandledRejection", () => {})',
])("%s does not reach the next task", async (code) => {
  const { finish } = await setUp();
  const more = { env: { A: "given" } };
  expect(await finish(inline(code), more)).toMatchObject({ status: "succeeded", log: "" });
  const next = await finish(inline('ctx.log(process.env.A); Promise.reject(new Error("loose"))'), more);
  expect(next).toMatchObject({ status: "failed", log: expect.stringMatching(/^given\n/) });
});

test("all kinds of output land on the right run, in order", async () => {
  const { finish } = await setUp();
  const code = `const n = ctx.input; console.log("a" + n); await new Promise((r) => setTimeout(r, n % 5));
    require("fs").writeSync(1, "b" + n + "\\n");
    require("child_process").execSync("echo c" + n + " > /dev/stderr", { stdio: "inherit" }); ctx.log("d" + n)`;
  const numbers = Array.from({ length: 40 }, (_, n) => n);
  const results = await Promise.all(numbers.map((input) => finish(inline(code), { facts: { input } })));
  expect(results.map(({ log }) => log)).toEqual(numbers.map((n) => `a${n}\nb${n}\nc${n}\nd${n}\n`));
});

test("slow jobs all run together, and a quick one gets past them", async () => {
  const { start, finish } = await setUp();
  const slow = Array.from({ length: 25 }, () => start(inline(UNTIL_GO)));
  expect((await finish(inline("return 1"))).output).toBe(1);
  await Promise.all(slow.map((job) => job.printed("up")));
  await finish(GO);
  for (const job of slow) expect((await job.result).status).toBe("succeeded");
});

test("each job of a mixed burst runs once, or not at all if it was stopped", async () => {
  const { start } = await setUp();
  const code =
    'ctx.log("ran"); if (ctx.input % 97 === 0) await new Promise((r) => setTimeout(r, 100)); return ctx.input';
  const jobs = Array.from({ length: 2000 }, (_, input) => start(inline(code), { facts: { input } }));
  await jobs[1].result;
  for (let n = 1999; n > 0; n -= 100) jobs[n].stop();
  for (const [n, job] of jobs.entries()) {
    const { status, output, log } = await job.result;
    if (n % 100 === 99) expect(["", "ran\n"]).toContain(log);
    else expect([status, output, log]).toEqual(["succeeded", n, "ran\n"]);
  }
});

test("many environments do not leave many workers", async () => {
  const { finish, runner } = await setUp();
  const values = Array.from({ length: 40 }, (_, n) => String(n));
  const results = await Promise.all(values.map((N) => finish(inline("return process.env.N"), { env: { N } })));
  expect(results.map(({ output }) => output)).toEqual(values);
  expect((await runner.workers()).length).toBeLessThan(25);
});

test("warming starts a worker and transpiles, but runs nothing", async () => {
  const source = 'import fs from "node:fs"; fs.writeFileSync("ran", ""); export default (): number => 1;';
  const { runner, dir, workDir, finish } = await setUp({ "a.ts": source });
  // A name with a dot is still being written.
  const cached = () => readdirSync(join(workDir, "cache"), { recursive: true }).filter((name) => !name.includes("."));
  await runner.warm([jobIn(dir, script("a.ts"))]);
  expect(await runner.workers()).toContainEqual(expect.objectContaining({ kind: "pool" }));
  await expect.poll(cached).toHaveLength(2);
  expect(existsSync(join(dir, "ran"))).toBe(false);
  expect((await finish(script("a.ts"))).output).toBe(1);
  expect(cached()).toHaveLength(2);
});

test("an idle host ends by itself, and the next job gets a new one", async () => {
  const { finish } = await setUp();
  const { output: pid } = await finish(inline("return process.pid"));
  await expect.poll(() => isAlive(pid), { timeout: 90_000, interval: 500 }).toBe(false);
  expect(await finish(inline("return 1"))).toMatchObject({ status: "succeeded", output: 1 });
});

test("TypeScript still loads once the cache of its version is gone", async () => {
  const source = "export default (): number => 1;";
  const { finish, workDir } = await setUp({ "a.ts": source, "b.ts": source });
  await finish(script("a.ts"));
  rmSync(join(workDir, "cache/v1"), { recursive: true });
  expect(await finish(script("b.ts"))).toMatchObject({ status: "succeeded", log: "" });
});

const THREADS = 'const { parentPort, workerData } = require("node:worker_threads");';

test.each([
  [
    "a.js",
    `${THREADS} if (require.main === module) console.log(workerData.job.name, workerData.n);
     setInterval(() => {}, 99); parentPort.postMessage("done");`,
    { status: "succeeded", log: "t 1\n" },
  ],
  ["a.mjs", 'await null; console.log("esm");', { status: "succeeded", log: "esm\n" }],
  ["a.ts", "const n: number = 1; console.log(n);", { status: "succeeded", log: "1\n" }],
  ["a.js", `${THREADS} parentPort.postMessage("hello"); process.exit(0);`, { status: "succeeded", log: "hello\n" }],
  ["a.ts", "if (require.main === module) console.log(1 as number);", { status: "succeeded", log: "1\n" }],
  ["a.ts", '#!/usr/bin/env node\nimport "node:fs"; if (require.main === module) console.log(1);', { log: "1\n" }],
  ["a.ts", "await new Promise(() => {});", { status: "failed", exitCode: 13 }],
  ["a.ts", 'throw new Error("boom");', { status: "failed", reason: "boom" }],
  ["a.js", `${THREADS} process.exitCode = 3; parentPort.postMessage("done");`, { status: "failed", exitCode: 3 }],
  ["a.js", 'console.log("x"); process.exit(2);', { status: "failed", exitCode: 2, log: "x\n" }],
  ["a.js", 'setTimeout(() => { throw new Error("boom"); }, 1);', { status: "failed", reason: "boom" }],
])("a plain Bree job, each time afresh: %s %s", async (file, source, expected) => {
  const { finish } = await setUp({ [file]: source });
  for (const _ of [1, 2]) {
    const action = script(file, { plain: true, with: { n: 1 } });
    expect(await finish(action, { facts: { task: "t" } })).toMatchObject(expected);
  }
});

test("a plain service has a process of its own and hears cancel", async () => {
  const source = `${THREADS} console.log("up");
    parentPort.on("message", (m) => { console.log(m); parentPort.postMessage("cancelled"); });`;
  const { start, runner } = await setUp({ "a.js": source });
  const job = start(script("a.js", { plain: true }), { service: true, grace: 999_000, facts: { task: "web" } });
  await job.printed("up");
  const [worker] = await runner.workers();
  expect(worker).toMatchObject({ kind: "service", task: "web" });
  job.stop();
  expect(await job.result).toMatchObject({ status: "stopped", log: "up\ncancel\n" });
  expect(isAlive(worker.pid)).toBe(false);
});

test.each(["process.exit(0)", 'process.kill(process.pid, "SIGTERM")'])(
  "a plain job hears a stop as SIGTERM too, and its %s harms no other run",
  async (last) => {
    const source = `process.once("SIGTERM", () => { console.log("flushed"); ${last} });
      setInterval(() => {}, 99); console.log("up");`;
    const { start, finish } = await setUp({ "a.js": source });
    const [job, neighbour] = [start(script("a.js", { plain: true }), { grace: 999_000 }), start(inline(UNTIL_GO))];
    await Promise.all([job.printed("up"), neighbour.printed("up")]);
    job.stop();
    expect(await job.result).toMatchObject({ status: "stopped", log: "up\nflushed\n" });
    await finish(GO);
    expect((await neighbour.result).status).toBe("succeeded");
  },
);

test("loading TypeScript does not cost a worker its next job", async () => {
  const { finish } = await setUp({ "a.ts": `export default (): string => { ${THREAD} };` });
  const seen = new Set();
  await expect.poll(async () => seen.size === seen.add((await finish(script("a.ts"))).output).size).toBe(true);
});

test.each([
  ["export default () => { const m = new Map(); for (let i = 0; ; i++) m.set(i, { i }); }"],
  ["export default () => { const all = []; for (;;) all.push(Buffer.alloc(1e6, 1)); }"],
  ["const all = []; for (;;) all.push(Buffer.alloc(1e6, 1)); export default () => {};"],
])("memory caps %s", async (source) => {
  const { finish } = await setUp({ "a.js": source, "b.ts": "export default (): number => 1;" });
  const memory = 32 * 2 ** 20;
  const expected = { status: "failed", reason: expect.stringContaining("out of memory") };
  expect(await finish(script("a.js", { memory }))).toMatchObject(expected);
  expect((await finish(script("b.ts", { memory }))).output).toBe(1);
});
