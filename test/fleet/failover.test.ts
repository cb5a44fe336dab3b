import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { spawnAgent } from "../support/agent.js";
import { shiftedClock } from "../support/clock.js";
import { tempDir } from "../support/files.js";
import { PASSWORD } from "../support/postgres.js";
import { EVERY_SECOND, evidence, expectNoGap, expectOnce, isAlive, more, taskFiles } from "../support/tasks.js";
import { passes, SHORT_LEASE, split, useFleets } from "./fleet.js";

const { postgres, makeFleet } = await useFleets();

test("a killed node's firings move, while its unfinished run keeps its place until the lease ends", async () => {
  const { mark, marks } = evidence();
  const many = Object.fromEntries(
    [1, 2, 3, 4].map((n) => [`tick${n}`, { triggers: EVERY_SECOND, overlap: "allow", run: mark("tick") }]),
  );
  const long = { triggers: EVERY_SECOND, overlap: "skip", run: `${mark("long")}; exec sleep 999` };
  const fleet = await makeFleet({ ...many, long }, { cluster: { lease: "8s", minNodes: 2 } });
  const nodes = await fleet.startAll("a", "b");
  await expect.poll(() => marks("long")).toHaveLength(1);
  const [victim, survivor] = split(nodes, marks("long")[0].node);
  await victim.stop("SIGKILL");
  const killedAt = Date.now();
  await expect.poll(() => marks("long")).toHaveLength(2);
  const { seenAt } = (await survivor.json("status")).nodes.find(({ name }) => name === victim.name);
  const [{ startedAt: movedAt }] = await survivor.json("runs", "long", "--status", "running");
  expect(Date.parse(movedAt) - Date.parse(seenAt)).toBeGreaterThanOrEqual(8000);
  // Firings from before the second node came may be older still, as `missed`.
  expect((await survivor.runs("long")).findLast(({ startedAt }) => startedAt)).toMatchObject({
    status: "interrupted",
    reason: expect.stringContaining("lost"),
  });
  const moved = marks("tick").filter(({ at }) => at > killedAt && at < marks("long")[1].at);
  expect(new Set(moved.map(({ task }) => task)).size).toBe(4);
  expectOnce(marks("tick"));
  for (const name of Object.keys(many)) expectNoGap(await survivor.runs(name));
});

test("a node that restarts while a peer runs the task does not overlap it", async () => {
  const { mark, marks } = evidence();
  const long = (name) => [name, { triggers: EVERY_SECOND, run: `${mark("long")}; exec sleep 999` }];
  const fleet = await makeFleet(Object.fromEntries(["one", "two"].map(long)), SHORT_LEASE);
  const a = await fleet.start("a");
  await expect.poll(() => marks("long")).toHaveLength(2);
  const b = await fleet.start("b");
  await b.stop("SIGKILL");
  await fleet.start("b", { stateDir: b.stateDir });
  await passes(6000);
  expect(marks("long").map(({ pid }) => isAlive(pid))).toEqual([true, true]);
  expectNoGap(await a.runs("one"));
});

test("a claim whose reply is lost starts once", async () => {
  const { mark, marks } = evidence();
  const job = { triggers: EVERY_SECOND, catchUp: "all", overlap: "allow", run: mark("job") };
  const a = await (await makeFleet({ job })).start("a");
  await more(() => marks("job"));
  let [claiming, lost] = [false, 0];
  a.link.onRequest = (bytes) => {
    claiming ||= bytes.includes('insert into "runs"') && bytes.includes("running");
    if (!claiming || !bytes.includes("commit\0")) return false;
    claiming = false;
    return ++lost <= 3;
  };
  await expect.poll(() => lost).toBeGreaterThan(4);
  const settled = Date.now();
  await expect.poll(() => marks("job").some(({ at }) => at >= settled)).toBe(true);
  const early = async () => (await a.runs("job")).filter((run) => Date.parse(run.scheduledAt) < settled);
  await expect.poll(async () => new Set((await early()).map(({ status }) => status))).toEqual(new Set(["succeeded"]));
  expectOnce(marks("job"));
  expect(marks("job").filter(({ at }) => at < settled)).toHaveLength((await early()).length);
});

test("when PostgreSQL crashes no agent exits, nothing is killed within half the lease, and all resume", async () => {
  const { mark, marks, gate, open } = evidence();
  const tasks = {
    long: { triggers: ["deploy"], run: `${mark("long")}; ${gate()}` },
    each: { triggers: EVERY_SECOND, placement: { nodes: "all" }, run: mark("each") },
  };
  const [a, b] = await (await makeFleet(tasks)).startAll("a", "b");
  await expect.poll(() => marks("long")).toHaveLength(1);
  await postgres.crash();
  await expect.poll(a.ready).toBe(false);
  expect((await b.json("status")).node).toBe("b");
  await postgres.start();
  for (const name of ["a", "b"]) await more(() => marks("each").filter(({ node }) => node === name));
  open();
  await expect.poll(() => a.runs("long")).toMatchObject([{ status: "succeeded" }]);
});

test("a result waits on the node's disk through an outage and a crash", async () => {
  const { mark, marks, gate, open } = evidence();
  const fleet = await makeFleet({
    job: { triggers: ["deploy"], run: `${mark("job")}; ${gate()}; echo finished; echo 42 > $ROTA_OUTPUT` },
  });
  const a = await fleet.start("a");
  await expect.poll(() => marks("job")).toHaveLength(1);
  a.link.cut();
  open();
  const kept = () => readdirSync(join(a.stateDir, "results")).filter((name) => name.endsWith(".results"));
  await expect.poll(kept).toHaveLength(1);
  await a.stop("SIGKILL");
  const again = await fleet.start("a", { stateDir: a.stateDir });
  await expect.poll(() => again.runs("job")).toMatchObject([{ status: "succeeded", output: 42 }]);
  expect((await again.cli("logs", "job")).stdout).toBe("finished\n");
  await expect.poll(kept).toEqual([]);
});

test.each(["cut off", "frozen"])(
  "a node that is %s has stopped its run before a peer retries it, and its late result is ignored",
  async (fault) => {
    const { dir, mark, marks } = evidence();
    const run = `trap '' TERM; flock -n ${dir}/lock sh -c '${mark("job")}; [ $ROTA_ATTEMPT = 2 ] || sleep 999' || ${mark("overlap")}`;
    const job = { triggers: ["deploy"], grace: "1m", retry: { attempts: 2, delay: "10ms" }, run };
    const tick = { triggers: EVERY_SECOND, placement: { nodes: "all" }, run: mark("tick") };
    // The kill comes a twentieth of the lease before its end, and a busy machine can be late by that much of a short one.
    const nodes = await (await makeFleet({ job, tick }, { cluster: { lease: "20s", minNodes: 2 } })).startAll("a", "b");
    await expect.poll(() => marks("job")).toHaveLength(1);
    const [victim, peer] = split(nodes, marks("job")[0].node);
    if (fault === "frozen") victim.child.kill("SIGSTOP");
    else victim.link.stall();
    await expect.poll(() => peer.runs("job")).toMatchObject([{ status: "succeeded", attempt: 2, node: peer.name }]);
    victim.child.kill("SIGCONT");
    victim.link.mend();
    await more(() => marks("tick").filter(({ node }) => node === victim.name), 2);
    expect([marks("overlap"), marks("job").length]).toEqual([[], 2]);
    expect(await victim.runs("job")).toMatchObject([{ status: "succeeded", attempt: 2, node: peer.name }]);
  },
);

test("when every node was cut off for longer than the lease, the first one back does not give the others up at once", async () => {
  const { mark, marks, gate, open } = evidence();
  const job = {
    triggers: ["deploy"],
    overlap: "allow",
    placement: { labels: { node: "b" } },
    retry: { attempts: 2 },
    run: `${mark("job")}; ${gate()}`,
  };
  const [a, b] = await (await makeFleet({ job }, { cluster: { lease: "8s" } })).startAll("a", "b");
  await expect.poll(() => marks("job")).toHaveLength(1);
  for (const node of [a, b]) node.link.cut();
  await passes(9000);
  a.link.mend();
  await expect.poll(a.ready).toBe(true);
  await passes(1000);
  expect(await a.runs("job")).toMatchObject([{ status: "running" }]);
  b.link.mend();
  open();
  await expect.poll(() => a.runs("job")).toMatchObject([{ status: "succeeded", attempt: 1 }]);
});

test("a node whose clock jumps years ahead and returns goes on firing by the fleet's time", async () => {
  const { mark, marks } = evidence();
  const clock = shiftedClock(join(tempDir(), "clock"));
  const a = await (await makeFleet({ job: { triggers: EVERY_SECOND, run: mark("job") } })).start("a", clock);
  for (const shift of [5 * 365 * 86400_000, -3600_000, 0]) {
    clock.shift(shift);
    await more(() => marks("job"), 2);
    expect(marks("job").at(-1).at).toBeLessThanOrEqual(Date.now());
  }
  expectOnce(marks("job"));
  expectNoGap(await a.runs("job"));
});

test("with the database down an agent waits: it neither runs alone nor shows the password", async () => {
  const { mark, marks } = evidence();
  const fleet = await makeFleet({ job: { triggers: ["startup"], run: mark("job") } });
  await postgres.crash();
  const agent = spawnAgent(fleet.repo, { env: { ROTA_DATABASE: fleet.url } });
  await expect.poll(agent.output).toContain("waiting for the database");
  const status = JSON.stringify(await agent.json("status"));
  expect([await agent.ready(), marks("job")]).toEqual([false, []]);
  await postgres.start();
  await expect.poll(() => marks("job")).toHaveLength(1);
  for (const form of [PASSWORD, encodeURIComponent(PASSWORD)]) expect(agent.output() + status).not.toContain(form);
});

test("a run that is pinned to a lost node does not hold up its task", async () => {
  const { mark, marks } = evidence();
  const job = { retry: { attempts: 2, delay: "10ms" }, run: `${mark("job")}; [ $ROTA_NODE = a ] || exec sleep 999` };
  const [a, b] = await (await makeFleet({ job }, SHORT_LEASE)).startAll("a", "b");
  await a.cli("run", "job", "--node", "b");
  await expect.poll(() => marks("job")).toHaveLength(1);
  await b.stop("SIGKILL");
  await a.cli("run", "job");
  await expect.poll(() => a.runs("job")).toMatchObject([{ status: "succeeded" }, { status: "interrupted" }]);
});

test("a node that comes back and cannot apply any commit does not keep its dead runs running", async () => {
  const { dir, mark, marks, open } = evidence();
  const job = { triggers: ["deploy"], placement: { labels: { node: "b" } }, run: `${mark("job")}; exec sleep 999` };
  const fleet = await makeFleet({ job }, { ...SHORT_LEASE, prepare: `[ ! -e ${dir}/gate ]` });
  const [a, b] = await fleet.startAll("a", "b");
  await expect.poll(() => marks("job")).toHaveLength(1);
  await b.stop("SIGKILL");
  open();
  rmSync(join(b.stateDir, "checkouts"), { recursive: true });
  const again = await fleet.spawn("b", { stateDir: b.stateDir });
  // Losing the database while it waits for its name does not end it either.
  await expect.poll(again.address).toBeDefined();
  again.link.cut();
  await expect.poll(again.output).toContain("database");
  again.link.mend();
  await expect.poll(() => a.runs("job"), { timeout: 100_000 }).toMatchObject([{ status: "interrupted" }]);
  expect(again.child.exitCode).toBeNull();
});

test("a lost node's run is retried even if a node that does not know its task notices the loss first", async () => {
  const { mark, marks } = evidence();
  const fleet = await makeFleet({ other: { run: "true" } }, SHORT_LEASE);
  const [a, b] = await fleet.startAll("a", "b", "behind");
  const job = { retry: { attempts: 2, delay: "1s" }, run: `${mark("job")}; exec sleep 999` };
  fleet.repo.commit(
    taskFiles({ job: { ...job, triggers: ["deploy"] } }, { ...SHORT_LEASE, prepare: "[ $ROTA_NODE != behind ]" }),
  );
  await Promise.all([a.cli("sync"), b.cli("sync")]);
  await expect.poll(() => marks("job")).toHaveLength(1);
  const [victim, survivor] = split([a, b], marks("job")[0].node);
  await victim.stop("SIGKILL");
  // A node that was cut off begins to watch the lease anew.
  await passes(1000);
  survivor.link.cut();
  await expect.poll(survivor.ready).toBe(false);
  survivor.link.mend();
  await expect.poll(() => marks("job")).toMatchObject([{ attempt: 1 }, { attempt: 2, node: survivor.name }]);
});
