import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { DEFAULT_SETTINGS } from "../../src/config/defaults.js";
import { holds, renderJson, renderText } from "../../src/config/expression.js";
import { loadRevision, ParseCache, validateTree } from "../../src/config/load.js";
import { describeTriggers } from "../../src/config/words.js";
import { folderTree } from "../../src/source/folder-tree.js";
import { rota } from "../support/cli.js";
import { tempDir } from "../support/files.js";
import { makeRepo } from "../support/repo.js";
import { problemsOf, taskOf, treeOf } from "./support.js";

test("maps merge over defaults; lists and secrets replace", async () => {
  const settings = "defaults: { env: { A: a, B: { secret: b } }, tags: [x], timeout: 1h, placement: { per: site } }";
  const task = await taskOf("run: x\nenv: { B: b }\ntags: y\nplacement: { nodes: all }", { "rota.yaml": settings });
  expect(task).toMatchObject({
    tags: ["y"],
    timeout: 3_600_000,
    placement: { spread: "all" },
    steps: [{ env: { A: "a", B: "b" } }],
  });
  expect((await taskOf("run: x\nservice: true", { "rota.yaml": settings })).timeout).toBeUndefined();
  expect((await taskOf("run: x\ntimeout: none", { "rota.yaml": settings })).timeout).toBeUndefined();
  expect((await taskOf("http: https://example.com")).steps[0].timeout).toBe(300_000);
  expect((await loadRevision(treeOf({ "rota.yaml": "allowEmpty: true" }))).revision.settings).toEqual(DEFAULT_SETTINGS);
});

test("steps run by phase, then as listed", async () => {
  const steps = "steps: [{ name: z, run: x }, { name: b, phase: two, run: x }, { name: a, phase: one, run: x }]";
  expect((await taskOf(steps, { "rota.yaml": "phases: [one, two]" })).steps.map(({ name }) => name)).toEqual([
    "a",
    "b",
    "z",
  ]);
});

test.each([
  ["port: 465", "implicit"],
  ["user: u, password: { secret: p }", "starttls"],
  ["port: 25", "optional"],
  ["user: u, password: { secret: p }, tls: optional", undefined],
])("smtp with %s uses %s", async (keys, tls) => {
  const settings = `allowEmpty: true\nsmtp: { host: h, from: a@example.com, ${keys} }`;
  expect((await loadRevision(treeOf({ "rota.yaml": settings }))).revision?.settings.smtp.tls).toBe(tls);
});

test("an agent names an environment, and validation checks each", async () => {
  const others = {
    "rota.yaml": "environments:\n  live: { queues: { q: { concurrency: 1 } } }\n  test: { cluster: { lease: 1s } }",
  };
  const job = "run: x\nqueue: q\nenvironments: live";
  expect(await problemsOf(job, others)).toEqual([expect.stringContaining("one of live, test")]);
  expect((await taskOf(job, others, { environment: "live" })).queue).toBe("q");
  const { problems } = await validateTree(
    treeOf({ ...others, "tasks.d/job.yaml": job, "tasks.d/z.yaml": "run: x\ngrace: 1" }),
  );
  expect(problems.map(({ file, line }) => `${file}:${line}`)).toEqual(["rota.yaml:3", "tasks.d/z.yaml:2"]);
});

test.each([
  ["export default function () {}", false],
  ["export * from './other.js'", false],
  ["module.exports = () => {}", false],
  ["exports.default = () => {}", false],
  ["export type A = string; console.log(1)", true],
  ["// module.exports = later\nif (require.main === module) console.log(1)", true],
  ["export {}", true],
])("%j is plain: %s", async (source, plain) => {
  expect((await taskOf("script: ./a.ts", { "a.ts": source })).steps[0].action).toMatchObject({ file: "a.ts", plain });
});

test("a missing export is found", async () => {
  const problems = await problemsOf("script: { file: a.ts, export: snc }", {
    "a.ts": "export const sync = (a: number) => a",
  });
  expect(problems).toEqual(['tasks.d/job.yaml:1:31: a.ts has no export "snc": did you mean "sync"?']);
});

test("the hash is the same in every release, and for a commit and its working tree", async () => {
  const files = {
    "tasks.d/job.yaml": "triggers: [{ cron: 0 3 * * * }, deploy]\nrun: ./a.sh now",
    "a.sh": "#!/bin/sh\n",
  };
  const repo = makeRepo(files);
  const task = (await loadRevision(folderTree(repo.dir))).revision.tasks.get("job");
  expect(task.files).toEqual({ "a.sh": repo.git("rev-parse", "HEAD:a.sh") });
  expect(task.hash).toBe((await taskOf("", files)).hash);
  expect(task.hash).toMatchInlineSnapshot(`"90e1314dc7457ee476f10274cd00d8c1"`);
});

test("the fleet's notify reaches a task without changing it, and its own does change it", async () => {
  const fleet = (name) => ({ "rota.yaml": `notify: { webhook: "https://example.com/${name}" }` });
  const [before, after] = [await taskOf("run: a", fleet("old")), await taskOf("run: a", fleet("new"))];
  expect(after).toMatchObject({ hash: before.hash, notify: { webhook: "https://example.com/new" } });
  expect((await taskOf("run: a\nnotify: { afterFailures: 3 }", fleet("new"))).hash).not.toBe(after.hash);
});

test("a calendar's days change a task, and their order does not", async () => {
  const hashWith = async (calendars) =>
    (await taskOf("run: x\nexcept: [a, b]", { "rota.yaml": `calendars: { ${calendars} }` })).hash;
  const hash = await hashWith("a: [2027-01-01, 2027-05-01], b: 2027-12-25");
  expect(await hashWith("b: 2027-12-25, a: [2027-05-01, 2027-01-01]")).toBe(hash);
  expect(await hashWith("a: [2027-01-01], b: 2027-12-25")).not.toBe(hash);
});

test("defaults for runs that end neither reach a service nor restart it", async () => {
  const settings = `queues: { q: { concurrency: 1 } }
calendars: { off: 2027-12-25 }
defaults:
  { queue: q, timeout: 1h, except: off, jitter: 1m, retry: { attempts: 3 }, overlap: skip, catchUp: all, catchUpWithin: 1h }`;
  const service = "run: x\nservice: true";
  expect(await taskOf(service, { "rota.yaml": settings })).toEqual(await taskOf(service));
  expect(await taskOf(`${service}\nqueue: q`, { "rota.yaml": settings })).toMatchObject({ queue: "q" });
  expect(await taskOf(service, { "rota.yaml": "defaults: { grace: 1s }" })).toMatchObject({ grace: 1000 });
});

test("a reload reads and rebuilds only what changed", async () => {
  const files = {
    "tasks.d/a.yaml": "run: a",
    "tasks.d/b.yaml": "run: b",
    "tasks.d/c.yaml": "script: c.js",
    "c.js": "",
  };
  const [cache, reads] = [new ParseCache(), []];
  const before = (await loadRevision(treeOf(files), { cache })).revision.tasks;
  const changed = { ...files, "tasks.d/b.yaml": "run: z", "c.js": "export default 1" };
  const after = (await loadRevision(treeOf(changed, reads), { cache })).revision.tasks;
  expect(reads).toEqual(["tasks.d/b.yaml", "c.js"]);
  expect(after.get("a")).toBe(before.get("a"));
  expect(after.get("c").hash).not.toBe(before.get("c").hash);
  expect([before, after].map((tasks) => tasks.get("c").steps[0].action.plain)).toEqual([true, false]);
  const zoned = await loadRevision(treeOf({ ...files, "rota.yaml": "defaults: { timezone: Asia/Tokyo }" }), { cache });
  expect(zoned.revision.tasks.get("a").schedule.timezone).toBe("Asia/Tokyo");
});

test("links and scripts cannot leave the repository", async () => {
  const dir = tempDir({ "out.yaml": "run: x", "out.js": "", "repo/tasks.d/a.yaml": "script: ../out.js" });
  symlinkSync("../../out.yaml", join(dir, "repo/tasks.d/b.yaml"));
  symlinkSync(".", join(dir, "repo/tasks.d/loop"));
  const messages = async (top) =>
    (await loadRevision(folderTree(join(dir, "repo"), top))).problems.map(({ message }) => message);
  expect(await messages(join(dir, "repo"))).toEqual([
    expect.stringContaining("outside the repository"),
    expect.stringContaining("leads out"),
  ]);
  expect(await messages(dir)).toEqual([]);
});

test("expressions", () => {
  const scope = {
    task: { name: "a" },
    run: { attempt: 2 },
    input: { n: 4, text: "${{ 1 }}" },
    output: null,
    steps: {},
  };
  expect(holds("input.n + 1 == 5 && run.attempt in [1, 2]", scope)).toBe(true);
  expect(renderText("${{ input.n * 2 }} ${{ input.text }} ${{ '}}' }} ${{ {'a': {'b': 1}} }}", scope)).toBe(
    '8 ${{ 1 }} }} {"a":{"b":1}}',
  );
  expect(renderJson({ a: ["${{ input.n }}", "n=${{ input.n }}", "${{ input.?x.orValue(1) }}"] }, scope)).toEqual({
    a: [4, "n=4", 1],
  });
  expect(() => holds("input.gone > 1", scope)).toThrow(/input.gone > 1.*gone/);
  expect(() => holds("input.n", scope)).toThrow("neither true nor false");
});

test("triggers in words", async () => {
  const task = await taskOf(
    "run: x\ntriggers: [{ cron: 15 23 * * mon-fri }, { monthly: { at: 6:00, days: [1, last] } }, startup]",
  );
  expect(describeTriggers(task)).toEqual([
    "at 23:15, Monday through Friday (UTC)",
    "every month on day 1 and the last day at 06:00 (UTC)",
    "when the agent starts",
  ]);
});

test("rota validate", async () => {
  const cwd = tempDir({ "ops/tasks.d/a.yaml": "run: x\ntimeout: 5%" });
  const validate = (...args) => rota(["validate", "--dir", "ops", ...args], { cwd, env: { GITHUB_WORKSPACE: cwd } });
  expect(await validate()).toMatchObject({ code: 1, stdout: expect.stringMatching(/^ops\/tasks.d\/a.yaml:2:10: /) });
  expect((await validate("--format", "github")).stdout).toContain(
    '::error file=ops/tasks.d/a.yaml,line=2,col=10::timeout: "5%25"',
  );
  expect(JSON.parse((await validate("--json")).stdout)).toMatchObject([{ file: "tasks.d/a.yaml", line: 2 }]);
});

test("rota next, on a host in another zone", async () => {
  const cwd = tempDir({
    "rota.yaml": "calendars: { off: 2027-03-29 }",
    "tasks.d/a.yaml": "run: x\ntimezone: Europe/Berlin\nexcept: off\ntriggers: { daily: 2:30 }",
    "tasks.d/b.yaml": "run: x\ntriggers: { every: 1m }\nenabled: false",
  });
  const next = (...args) =>
    rota(["next", "--from", "2027-03-28", "--json", ...args], { cwd, env: { TZ: "Pacific/Chatham" } });
  const first = { task: "a", at: "2027-03-28T01:00:00Z" };
  expect(JSON.parse((await next("a", "--count", "2")).stdout)).toEqual([
    first,
    { task: "a", at: "2027-03-29T00:30:00Z", except: "off" },
  ]);
  expect(JSON.parse((await next()).stdout)).toEqual([first]);
  expect((await next("--count", "x")).code).toBe(2);
});

test.each([
  ["heartbeat: https://example.com/up\nenvironments: { live: {}, test: {} }", 1],
  ["heartbeat: https://example.com/up\nenvironments: { live: {}, test: { heartbeat: https://example.com/test } }", 0],
  ["heartbeat: { secret: monitor }\nenvironments: { live: {}, test: {} }", 0],
])("environments cannot share a monitor: %j", async (settings, count) => {
  const { problems } = await validateTree(treeOf({ "rota.yaml": settings, "tasks.d/a.yaml": "run: x" }));
  expect(problems.map(({ message }) => message)).toEqual(
    Array(count).fill(expect.stringContaining("live and test would")),
  );
});
