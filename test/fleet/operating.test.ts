import { expect, test } from "vitest";
import { evidence } from "../support/tasks.js";
import { taskStatus, useFleets } from "./fleet.js";

const { makeFleet } = await useFleets();
const EVERYWHERE = { nodes: "all" };

test("run --wait on a fan-out waits for every node, and fails if one does", async () => {
  const { mark, marks } = evidence();
  const run = `[ $ROTA_NODE = a ] || sleep 1; ${mark("each")}; [ "$(cat $ROTA_INPUT)" != "\\"$ROTA_NODE\\"" ]`;
  const [a] = await (await makeFleet({ each: { placement: EVERYWHERE, run } })).startAll("a", "b");
  await expect.poll(async () => (await taskStatus(a, "each")).nodes).toEqual(["a", "b"]);

  expect((await a.cli("run", "each", "--wait")).code).toBe(0);
  expect(
    marks("each")
      .map(({ node }) => node)
      .sort(),
  ).toEqual(["a", "b"]);
  for (const [failing, other] of ["ab", "ba"]) {
    const { code, stdout } = await a.cli("run", "each", "--wait", "--input", `"${failing}"`);
    expect(code).toBe(1);
    expect(stdout).toContain(`failed on ${failing}`);
    expect(stdout).toContain(`succeeded on ${other}`);
  }
});

test("a node can be given a run, or drained, through another as soon as it is ready", async () => {
  const { mark, marks } = evidence();
  const fleet = await makeFleet({ job: { overlap: "allow", run: mark("job") } });
  const a = await fleet.start("a");
  const post = async (path, body) => {
    const headers = { "content-type": "application/json" };
    return (await a.request(`/api/v1/${path}`, { method: "POST", headers, body: JSON.stringify(body) })).ok;
  };
  for (const node of ["b", "c"]) {
    await fleet.start(node);
    expect(await post("tasks/job/run", { node })).toBe(true);
    await expect.poll(() => marks("job").at(-1)?.node).toBe(node);
  }
  await fleet.start("d");
  expect(await post("nodes/d/drain", {})).toBe(true);
});

test("a drained node stays drained over a restart, and works again once it is undrained", async () => {
  const { mark, marks } = evidence();
  const fleet = await makeFleet({
    daemon: { service: true, placement: { labels: { node: "b" } }, run: `${mark("up")}; exec sleep 999` },
  });
  const [a, b] = await fleet.startAll("a", "b");
  const stateOfB = async () => (await a.json("nodes")).find(({ name }) => name === "b").state;
  await expect.poll(() => marks("up")).toHaveLength(1);
  await a.cli("nodes", "drain", "b");
  await b.stop();
  await fleet.start("b", { stateDir: b.stateDir });
  await expect.poll(stateOfB).toBe("drained");
  expect([(await taskStatus(a, "daemon")).state, marks("up").length]).toEqual(["unplaced", 1]);

  expect(await a.cli("nodes", "undrain", "b")).toMatchObject({ code: 0, stdout: "b takes tasks again.\n" });
  await expect.poll(() => marks("up")).toMatchObject([{ node: "b" }, { node: "b" }]);
  expect(await stateOfB()).toBe("up");
});

test("a webhook gets 503 while the database is away, and runs once when it is sent again", async () => {
  const { mark, marks } = evidence();
  const fleet = await makeFleet({ ship: { triggers: [{ webhook: { secret: "hook" } }], run: mark("ship") } });
  const a = await fleet.start("a", { env: { ROTA_SECRET_HOOK: "open-sesame" } });
  const headers = { authorization: "Bearer open-sesame", "idempotency-key": "order-7" };
  const deliver = () => a.request("/hooks/ship", { method: "POST", headers, body: "{}" });

  a.link.cut();
  // The first may come before the agent has noticed the outage, and the second comes after.
  expect((await deliver()).status).toBe(503);
  await expect.poll(a.ready).toBe(false);
  expect((await deliver()).status).toBe(503);
  a.link.mend();
  await expect.poll(a.ready).toBe(true);
  expect(await a.runs("ship")).toEqual([]);

  const answers = [await deliver(), await deliver()];
  expect(answers.map(({ status }) => status)).toEqual([202, 202]);
  expect(await Promise.all(answers.map((one) => one.json()))).toMatchObject([{ repeated: false }, { repeated: true }]);
  await expect.poll(() => a.runs("ship")).toMatchObject([{ status: "succeeded" }]);
  expect(marks("ship")).toHaveLength(1);
});

test("a paused service whose waiting run is cancelled through another node comes back when it is resumed", async () => {
  const { mark, marks } = evidence();
  const daemon = { service: true, placement: { labels: { node: "b" } }, run: `${mark("daemon")}; exec sleep 999` };
  const [a] = await (await makeFleet({ daemon })).startAll("a", "b");
  await expect.poll(() => marks("daemon")).toHaveLength(1);
  await a.cli("pause", "daemon");
  await expect.poll(() => a.runs("daemon")).toMatchObject([{ status: "queued" }, { status: "cancelled" }]);
  await a.cli("cancel", (await a.runs("daemon"))[0].id);
  await a.cli("resume", "daemon");
  await expect.poll(() => marks("daemon")).toHaveLength(2);
});
