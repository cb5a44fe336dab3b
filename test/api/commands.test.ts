import { userInfo } from "node:os";
import { expect, test } from "vitest";
import { logPrinter } from "../../src/cli/client/logs.js";
import { useFleets } from "../fleet/fleet.js";
import { startAgent } from "../support/agent.js";
import { makeRepo } from "../support/repo.js";
import { evidence, taskFiles } from "../support/tasks.js";

const { makeFleet } = await useFleets();

async function start(kind, tasks, settings = {}) {
  if (kind === "postgres") {
    const fleet = await makeFleet(tasks, settings);
    return { repo: fleet.repo, agent: await fleet.start("a") };
  }
  const repo = makeRepo(taskFiles(tasks, settings));
  return { repo, agent: await startAgent(repo) };
}

test.each(["sqlite", "postgres"])("an operator's day on %s", async (kind) => {
  const { gate, open } = evidence();
  const tasks = {
    yearly: { run: "echo hello", triggers: [{ every: "3650d" }], tags: ["books"] },
    bad: { run: "echo ::checkpoint row 7; exit 3" },
    slow: { run: `echo first; ${gate()}; echo last` },
    loud: { run: "seq 300000" },
    off: { run: "true", enabled: false },
    lost: { run: "true", placement: { labels: { role: "db" } } },
  };
  const { repo, agent } = await start(kind, tasks, { history: { logPerRun: "100KB" } });
  const get = async (path) => (await agent.request(`/api/v1/${path}`)).json();
  const why = async (...words) => (await agent.cli("why", ...words)).stdout;

  expect(await agent.cli("run", "yearly", "--wait")).toMatchObject({ code: 0, stderr: "hello\n" });
  expect((await agent.cli("run", "bad", "--wait")).code).toBe(1);
  expect((await agent.cli("run", "bad", "--input", "{")).code).toBe(2);
  expect((await agent.cli("runs", "--status", "fialed")).code).toBe(2);
  expect((await agent.cli("runs", "yaerly")).stderr).toContain(`no task "yaerly" in commit ${repo.head().slice(0, 7)}`);
  expect((await agent.cli("cancel", "slow")).stderr).toContain("`rota runs slow` lists its runs");
  expect(await agent.json("runs", "--status", "failed")).toMatchObject([{ exitCode: 3, checkpoint: "row 7" }]);
  expect(await agent.json("runs", "--status", "succeeded")).toMatchObject([{ task: "yearly" }]);
  const { items, next } = await get("runs?limit=1");
  expect([items[0].task, await get(`runs?limit=1&cursor=${next}`)]).toMatchObject([
    "bad",
    { items: [{ task: "yearly" }], next: null },
  ]);

  await agent.cli("run", "loud", "--wait");
  expect((await agent.cli("logs", "loud")).stdout).toMatch(/^1\n2\n.*\[\d+ bytes omitted\]\n.*300000\n$/s);
  await agent.cli("run", "slow");
  await expect.poll(async () => (await agent.cli("logs", "slow")).stdout).toBe("first\n");
  const following = agent.cli("logs", "slow", "--follow");
  await agent.cli("pause", "yearly", "--reason", "audit week");
  const states = Object.fromEntries((await agent.json("status")).tasks.map(({ name, state }) => [name, state]));
  expect(states).toEqual({
    yearly: "paused",
    bad: "failing",
    slow: "running",
    loud: "manual",
    off: "disabled",
    lost: "unplaced",
  });
  expect(await why("slow")).toContain("is still running");
  open();
  expect((await following).stdout).toBe("first\nlast\n");

  const actor = `${userInfo().username} (local)`;
  expect(await why("yearly")).toContain(`paused by ${actor}: audit week`);
  expect(await why("bad")).toMatch(new RegExp(`failed.*commit ${repo.head().slice(0, 7)}`));
  expect(await why("bad", "--at", new Date(Date.now() - 3_600_000).toISOString())).toContain("did not exist yet");
  expect((await agent.cli("resume", "yearly")).stdout).toBe("yearly is resumed.\n");
  expect((await agent.cli("resume", "yearly")).stdout).toContain("was not paused or held");
  expect(await get("tasks?tag=books")).toMatchObject({ total: 1, items: [{ recent: [{ status: "succeeded" }] }] });
  expect((await get("tasks/yearly")).firings).toHaveLength(10);
  expect((await get("overview")).attention.map(({ name }) => name)).toEqual(["bad", "lost"]);
  const { buckets } = await get("timeline");
  expect(["succeeded", "failed"].map((key) => buckets.reduce((sum, bucket) => sum + bucket[key], 0))).toEqual([3, 1]);
  const metrics = await (await agent.request("/metrics")).text();
  expect(metrics).toContain('rota_runs_total{status="failed"} 1');
  expect(metrics).toContain('rota_task_last_success_timestamp_seconds{task="yearly"}');

  const dropped = repo.commit(taskFiles({ yearly: { run: "echo changed" } }), "Soon rewritten");
  expect((await agent.cli("sync")).code).toBe(0);
  repo.git("reset", "--hard", "HEAD~");
  repo.commit({ "tasks.d/new.yaml": "trigers: []" });
  expect((await agent.cli("sync")).code).toBe(1);
  expect(await why("new")).toContain("was rejected");
  const audit = await agent.json("audit", "yearly");
  expect(
    audit
      .filter(({ commit }) => commit === dropped)
      .map(({ kind }) => kind)
      .sort(),
  ).toEqual(["applied", "changed", "commit"]);
  expect(audit.filter((entry) => entry.actor === actor).map(({ kind }) => kind)).toEqual(["resume", "pause", "run"]);
});

test("status answers while the database does not", async () => {
  const { agent } = await start("postgres", { job: { run: "true" } });
  agent.link.stall();
  await expect.poll(async () => (await agent.json("status")).outage).not.toBeNull();
  expect((await agent.json("status")).tasks).toMatchObject([{ name: "job", state: "unknown" }]);
  expect((await agent.request("/api/v1/runs")).status).toBe(503);
});

test.each([
  [true, "red\\x1b]0;title\\x07\n"],
  [false, "\x1b[31mred\x1b]0;title\x07\r\n"],
])("escapes in a log, at a terminal: %s", async (isTTY, expected) => {
  const written = [];
  await logPrinter({ isTTY, write: (part) => written.push(part) })(Buffer.from("\x1b[31mred\x1b]0;title\x07\r\n"));
  expect(written.join("")).toBe(expected);
});
