import { expect, test } from "vitest";
import { startAgent } from "../support/agent.js";
import { freePort } from "../support/network.js";
import { startNginx } from "../support/nginx.js";
import { makeRepo } from "../support/repo.js";
import { evidence, isAlive, taskFiles } from "../support/tasks.js";
import { split } from "./fleet.js";

test("a task server fires, and the nodes behind a reverse proxy execute, one of them dying mid-run", async () => {
  const { mark, marks } = evidence();
  const placement = { remote: "shop" };
  const ports = [await freePort(), await freePort()];
  const settings = { remotes: { shop: { url: await startNginx(ports), token: { secret: "dispatch" } } } };
  const run = `${mark("long")}; echo "::checkpoint on $ROTA_NODE"; [ $ROTA_ATTEMPT = 2 ] || exec sleep 999`;
  const tasks = {
    quick: { placement, inline: "ctx.log('said', ctx.input); return ctx.commit" },
    long: { placement, run, retry: { attempts: 2, delay: "10ms" } },
  };
  const repo = makeRepo(taskFiles(tasks, settings));
  const env = { ROTA_SECRET_DISPATCH: "the-token" };
  const remote = ["--mode", "remote", "--dispatch-secret", "dispatch", "--poll", "1h"];
  const nodes = await Promise.all(
    ports.map(async (port, index) => {
      const args = [...remote, "--node", `shop-${index}`, "--listen", `127.0.0.1:${port}`];
      return { ...(await startAgent(repo, { env, args })), name: `shop-${index}` };
    }),
  );

  // The nodes have not seen this commit until a dispatch names it.
  const commit = repo.commit({ "README.md": "A newer commit\n" });
  const server = await startAgent(repo, { env, args: ["--node", "server"] });
  for (const input of ["1", "2"]) await server.cli("run", "quick", "--wait", "--input", input);
  const quick = await server.runs("quick");
  expect(quick.map(({ node, output }) => [node, output]).sort()).toEqual(nodes.map(({ name }) => [name, commit]));
  expect((await server.cli("logs", "quick")).stdout).toBe("said 2\n");

  await server.cli("run", "long");
  await expect.poll(async () => (await server.runs("long"))[0].checkpoint).toMatch(/^on shop-/);
  const [victim, survivor] = split(nodes, marks("long")[0].node);
  await victim.stop("SIGKILL");
  await expect
    .poll(() => server.runs("long"))
    .toMatchObject([{ status: "succeeded", attempt: 2, node: survivor.name }]);
  await expect
    .poll(() => marks("long").map(({ attempt, pid }) => [attempt, isAlive(pid)]))
    .toEqual([
      [1, false],
      [2, false],
    ]);

  const stranger = await startAgent(repo, { env: { ROTA_SECRET_DISPATCH: "another-token" } });
  await stranger.cli("run", "quick", "--wait");
  expect(await stranger.runs("quick")).toMatchObject([{ status: "failed", reason: expect.stringContaining("token") }]);
});
