import fc from "fast-check";
import { expect, test } from "vitest";
import { loadRevision } from "../../src/config/load.js";
import { problemsOf, taskOf, treeOf } from "./support.js";

const withTrigger = (trigger) => `run: x\ntriggers:\n  - ${trigger}\n`;

test.each([
  [withTrigger("cron: */5 * * * *"), /:3:\d+: .*write cron: "\*\/5 \* \* \* \*"/],
  [withTrigger("cron: @daily"), /:3:11: .*write cron: "@daily"/],
  ["run: [ -f x ] && y", /:1:\d+: .*write run: "\[ -f x \] && y"/],
  ["run: [ -f x ]", /:1:1: .*in quotes/],
  ["tags: a\nrun: echo a: b", /:2:\d+: .*write run: "echo a: b"/],
  ["run:\n  - npm ci\n  - npm test", /:1:1: .*program alone.*run: \|/],
  ["run: x\nenv:\n  PATH: /opt/bin:$PATH", /:3:9: warning: \$PATH stays as typed/],
  ["steps:\n  - { name: a, run: x, env: { LIB: '${LIB}:a' } }", /warning: \$LIB stays as typed/],
  ["inline: { code: return, with: { db: { key: { secret: k } } } }", /:1:39: warning: .*not looked up.*env/],
  ["http: { url: https://example.com, body: { key: { secret: k } } }", /warning: .*not looked up.*headers/],
  ["run: x\ncwd: ${{ input }}", /:2:\d+: cwd takes no expression/],
  ["steps:\n  - { name: a, run: x, user: '${{ input }}' }", /:2:\d+: user takes no expression/],
  ["run: ! grep x y", /:1:\d+: .*write run: "! grep x y"/],
  ["run: echo build #12", /:1:6: warning: YAML cuts the command at #/],
  [withTrigger("once: 03/04/2027"), /:3:11: .*no certain order.*2027-03-01/],
  [withTrigger("once: 2027-02-30"), /no day of the calendar/],
  ["run: x\ntimeout: 30", /:2:10: timeout: .*no unit: write 30s/],
  ["run: x\ntimezone: CEST", /:2:11: .*abbreviations.*Europe\/Berlin/],
  ["run: x\ntimezone: Europe/Berln", /did you mean "Europe\/Berlin"/],
  ["run: x\nenv:\n\tA: b", /:3:1: .*tabs.*use spaces/],
  ["run:\u00a0x\ntags: a", /:1:1: .*no-break space/],
  ["```yaml\nrun: x\n```", /:1:1: .*Markdown fence/],
  ["run: x\nrun: y", /:2:1: the key "run" is set twice/],
  ["run: x\ntrigers: startup", /:2:1: unknown key "trigers": did you mean "triggers"/],
  ["rnu: x", /unknown key "rnu": did you mean "run"/],
  ["http: { ulr: x }", /:1:9: unknown key "ulr"/],
  ["description: idle", /needs an action/],
  ["run: x\nhttp: https://example.com", /:2:1: .*two actions/],
  ["run: x\nname: a b", /:2:7: name cannot be "a b"/],
  ["run: x\nshell: sh -c", /shell is a list/],
  ["run: x\nenv: { A-B: c }", /:2:8: .*variable's name/],
  [withTrigger('cron: "0 0 31 2 *"'), /:3:5: .*can never fire/],
  [withTrigger('cron: "61 * * * *"'), /minute 61 is not within/],
  [withTrigger('cron: "0 10 * * ? *"'), /last field is a year/],
  [withTrigger("every: 0s"), /too short/],
  [withTrigger("{ every: 1h, times: 2 }"), /needs a start/],
  [withTrigger("daily: { at: 8:00, every: 2 }"), /needs a start/],
  [withTrigger("{ daily: 8:00, start: 2027-01-01 }"), /move it inside daily/],
  [withTrigger('cron: "*/13 * * * *"'), /warning: .*uneven.*every: 13m/],
  [withTrigger('cron: "0 0 13 * 5"'), /warning: .*either day.*days: all/],
  [withTrigger("after: job"), /:3:12: a cycle: job after job/],
  [withTrigger("after: { task: other }"), /:3:20: unknown task "other"/],
  ["run: x\nqueue: q", /:2:8: unknown queue "q"/],
  ["run: x\nexcept: [off]", /:2:10: unknown calendar "off"/],
  ["run: x\nplacement: { remote: far }", /:2:22: unknown remote "far"/],
  ["steps:\n  - { name: a, run: x, phase: p }", /:2:31: unknown phase "p"/],
  ["steps:\n  - { name: a, run: x, if: steps.b.output.ok }", /:2:28: .*unknown earlier step "b"/],
  ["run: x\nenv:\n  A: ${{ inptu.a }}", /:3:6: .*did you mean "input"/],
  ["run: x\nenv:\n  A: ${{ run.nod }}", /did you mean "node"/],
  ["run: echo ${{ input.a }}", /not allowed in a command/],
  ["run: x\nnotify: { email: a@example.com }", /add smtp/],
  ["mail: { to: a@example.com, subject: s }", /add smtp/],
  ["inline: return (", /not valid JavaScript/],
  ["script: gone.js", /:1:9: the script gone.js does not exist/],
  ["run: x\nservice: true\ntriggers: startup", /a service .* has no triggers/],
  ["run: x\n---\nrun: y", /:3:1: the name "job" is taken by tasks.d\/job.yaml:1/],
  ["run: x\nretry: 3", /retry must be a map .*: the keys here are attempts, /],
  ["# nothing", /no task in tasks.d/],
  [Buffer.from("run: echo caf\xe9", "latin1"), /not UTF-8/],
])("one problem in %j", async (text, message) => {
  expect(await problemsOf(text)).toEqual([expect.stringMatching(message)]);
});

test("all of a file's mistakes are reported together", async () => {
  expect(await problemsOf("run: x\noverlap: skp\ntimeout: 5\ntriggers: [strtup, { every: 1 }]")).toHaveLength(4);
});

test("text stays as typed", async () => {
  const task = await taskOf(
    "run: true\nenv: { A: 010, B: 1.10, C: no, D: 1e3, E: , F: null }\ntriggers:\n- daily: { at: [22:30, 8:00] }",
  );
  expect(task.steps[0].env).toEqual({ A: "010", B: "1.10", C: "no", D: "1e3", E: "", F: "null" });
  expect(task.steps[0].action.command).toBe("true");
  expect(task.schedule.triggers[0].at).toEqual([8 * 3600, 22.5 * 3600]);
  const inline = await taskOf(
    "inline: { code: return, with: { n: 5, zip: 01234, id: 12345678901234567890, ok: true } }",
  );
  expect(inline.steps[0].action.with).toEqual({ n: 5, zip: "01234", id: "12345678901234567890", ok: true });
});

const CLEAN = "run: |\n  a\n  b\nenv: { A: x, B: x }\n";

test.each([
  [CLEAN, `\ufeff${CLEAN}`],
  [CLEAN, CLEAN.replaceAll("\n", "\r\n")],
  [CLEAN, `---\n${CLEAN}---\n`],
  [CLEAN, "env: { <<: { A: &x x, B: y }, B: *x }\nrun: |\n  a\n  b\n"],
  [withTrigger("cron: 0 9 * * mon"), withTrigger("cron: 00  09 * * Monday")],
  [withTrigger("weekly: { at: 8:00, days: [mon] }"), withTrigger("weekly: { at: 8am, days: MON }")],
  [withTrigger("once: 2027-03-01T09:00"), withTrigger("once: 2027-03-01 09:00:00")],
  [withTrigger("every: 10m"), "run: x\ntriggers: { every: 10 min }"],
  [withTrigger("every: 2h"), withTrigger("every: 2 hours")],
  ["run: x", "run: |\n  x\n"],
  ["inline: return", "inline: |\n  return\n"],
  ["run: x", "run: x\ncwd: ./\nnotify: {}"],
  ["run: x\ncwd: a/b", "run: x\ncwd: ./a/b/"],
  ["run: [x]", "run: [x]\nshell: [sh, -c]"],
  ["run: x\ntags: [a, b]\nokExitCodes: [0, 1]", "run: x\ntags: [b, a, b]\nokExitCodes: [1, 0]"],
  ["run: x\nplacement: { labels: { zone: [a, b] } }", "run: x\nplacement: { labels: { zone: [b, a] } }"],
  ["run: x\ntriggers: [startup, deploy]", "run: x\ntriggers: [deploy, startup]"],
  ["http: { url: 'http://h', expect: [200, 204] }", "http: { url: 'http://h', expect: [204, 200] }"],
])("%j means the same as %j", async (clean, typed) => {
  expect((await taskOf(typed)).hash).toBe((await taskOf(clean)).hash);
});

test.each([
  ["run: [x, a, b]", "run: [x, b, a]"],
  ["run: [x, a]", "run: [x, 'a ']"],
  ["run: x\nshell: [sh, -e, -c]", "run: x\nshell: [sh, -c, -e]"],
  ["run: x\ncwd: a", "run: x\ncwd: /a"],
  ["inline: { code: return, with: { tags: [a, b] } }", "inline: { code: return, with: { tags: [b, a] } }"],
  ["steps: [{ name: a, run: x }, { name: b, run: x }]", "steps: [{ name: b, run: x }, { name: a, run: x }]"],
  ["steps: [{ name: a, run: x, rollback: { run: y } }]", "steps: [{ name: a, run: x, rollback: { run: z } }]"],
])("%j does not mean the same as %j", async (one, other) => {
  expect((await taskOf(one)).hash).not.toBe((await taskOf(other)).hash);
});

test(".yml counts; comments alone, hidden files and other files do not", async () => {
  const files = {
    "tasks.d/a/b.yml": "run: x",
    "tasks.d/c.yaml": "# later",
    "tasks.d/.#d.yaml": "[",
    "tasks.d/e.md": "[",
  };
  expect([...(await loadRevision(treeOf(files))).revision.tasks.keys()]).toEqual(["b"]);
});

test("limits are refused", async () => {
  const levels = Array.from({ length: 30 }, (_, n) => `    a${n + 1}: &a${n + 1} [*a${n}, *a${n}, *a${n}]`);
  const bomb = `inline:\n  code: return\n  with:\n    a0: &a0 x\n${levels.join("\n")}`;
  expect(await problemsOf(bomb)).toEqual([expect.stringContaining("aliases")]);
  expect(await problemsOf("run: &a [*a]")).toEqual([expect.stringContaining("levels deep")]);
  expect(await problemsOf(`run: ${"[".repeat(20_000)}`)).toHaveLength(1);
  expect(await problemsOf(`run: ${"x".repeat(2 ** 20)}`)).toEqual([expect.stringContaining("1 MB")]);
  const list = async () => Array.from({ length: 100_001 }, (_, n) => ({ path: `tasks.d/${n}.yaml`, size: 1 }));
  expect((await loadRevision({ ...treeOf({}), list })).problems).toMatchObject([
    { message: expect.stringContaining("over 100,000 tasks") },
  ]);
});

const TASK = `name: job
triggers:
  - { cron: "0 9 1-7 * mon", days: all, start: 2027-01-01, times: 3 }
  - monthly: { at: 6:00, days: [1, last] }
  - after: { task: other, if: "output.n < 1" }
env: &env { A: "\${{ input.a }}", B: { secret: b } }
placement: { labels: { role: [db] }, per: site }
except: off
steps:
  - { name: a, phase: one, script: { file: a.js, with: { n: 1 } }, rollback: { run: [undo, 1] }, env: *env }
  - { name: b, if: steps.a.output.ok, http: { url: "https://example.com", expect: 200 }, timeout: 1m }
`;
const SETTINGS = `defaults: { timezone: Europe/Berlin, retry: { attempts: 2 } }
phases: [one]
calendars: { off: [2027-12-25, { from: 2027-12-31, to: 2028-01-01 }] }
smtp: { host: h, from: a@example.com }
digest: { at: 7:00, email: a@example.com }
remotes: { r: { url: "https://example.com", token: { secret: t } } }
environments: { test: { history: { keep: 1d }, queues: { q: { concurrency: 1 } } } }
`;

test("a group that uses many keys has the same hash in every release", async () => {
  const others = { "tasks.d/other.yaml": "run: x", "rota.yaml": SETTINGS, "a.js": "" };
  expect((await taskOf(TASK, others, { environment: "test" })).hash).toMatchInlineSnapshot(
    `"011ede3fe52b77689d37bd38d1f15da7"`,
  );
});

test("damaged files give problems or a revision, never a throw", async () => {
  const junk = fc.constantFrom(
    ...'{ } [ ] {} [] : , - * & ! ? | " ~ 0 -1 1e99 *env <<: --- ${{ }} __proto__ constructor secret days'.split(" "),
    "",
    "\n",
    "\t",
    "\0",
  );
  const damaged = (text) =>
    fc.array(fc.tuple(fc.nat(), junk), { maxLength: 3 }).map((edits) => {
      const tokens = text.split(/([\w.*-]+|\{[^{}]*\})/);
      for (const [place, token] of edits) tokens[place % tokens.length] = token;
      return tokens.join("");
    });
  const load = (task, settings) =>
    loadRevision(
      treeOf({ "tasks.d/a.yaml": task, "tasks.d/other.yaml": "run: x", "rota.yaml": settings, "a.js": "" }),
      { environment: "test" },
    );
  expect((await load(TASK, SETTINGS)).problems).toEqual([]);
  const property = fc.asyncProperty(damaged(TASK), damaged(SETTINGS), async (task, settings) => {
    const { revision, problems } = await load(task, settings);
    expect(revision === undefined).toBe(problems.some(({ severity }) => severity === "error"));
    for (const { line, column } of problems) expect(Math.min(line, column)).toBeGreaterThan(0);
  });
  await fc.assert(property, { seed: 1, numRuns: 800 });
});
