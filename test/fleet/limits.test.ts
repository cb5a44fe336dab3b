import { expect, test } from "vitest";
import { evidence, isAlive } from "../support/tasks.js";
import { passes, SHORT_LEASE, useFleets } from "./fleet.js";

const { makeFleet } = await useFleets();

test("20 agents start at once on an empty database, and all join", { timeout: 300_000 }, async () => {
  const fleet = await makeFleet({ job: { run: "true" } });
  const nodes = await Promise.all(
    Array.from({ length: 20 }, (_, n) => fleet.spawn(`n${n}`, { args: ["--poll", "1m"] })),
  );
  for (const node of nodes) await expect.poll(node.ready, { timeout: 200_000, interval: 250 }).toBe(true);
  await expect.poll(async () => (await nodes[0].json("status")).nodes.filter(({ alive }) => alive)).toHaveLength(20);
});

test.each(["cut", "stall"])("a link that is %s for half the shortest lease kills nothing", async (fault) => {
  const { mark, marks } = evidence();
  const a = await (
    await makeFleet({ long: { triggers: ["deploy"], run: `${mark("long")}; exec sleep 999` } }, SHORT_LEASE)
  ).start("a");
  await expect.poll(() => marks("long")).toHaveLength(1);
  a.link[fault]();
  setTimeout(a.link.mend, 2400);
  await passes(6000);
  expect([isAlive(marks("long")[0].pid), await a.runs("long")]).toMatchObject([true, [{ status: "running" }]]);
});
