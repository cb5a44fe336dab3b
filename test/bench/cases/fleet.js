import { setTimeout as sleep } from "node:timers/promises";
import { startProxy } from "../../support/network.js";
import { ms, percentile, stopwatch, under } from "../measure.js";
import { agent, database, later, repository, tasks, times, until, waitFor } from "../rig.js";

export async function failover({ row }) {
  const watch = stopwatch();
  const args = await database("PostgreSQL");
  // With `catchUp: all` every firing runs, so the worst delay is that of the first one after the kill.
  const repo = repository(tasks(10, () => ({ triggers: [{ every: "1s" }], catchUp: "all", inline: watch.inline })));
  await agent(repo, { args: [...args, "--node", "survivor"] });
  const worst = [];
  for (const phase of [700, 800, 900, 950, 990]) {
    const victim = await agent(repo, { args: [...args, "--node", `victim-${phase}`] });
    const due = Math.ceil(Date.now() / 1000) * 1000 + 5000;
    await until(due - 1000 + phase);
    await victim.stop("SIGKILL");
    await until(due + 6000);
    const delays = watch
      .starts()
      .filter((start) => start.due === due)
      .map(({ delay }) => delay);
    worst.push(delays.length === 10 ? percentile(delays, 100) : Number.POSITIVE_INFINITY);
  }
  row("a killed node's next firing: the latest of five kills", ms(Math.max(...worst)), under(3000, Math.max(...worst)));
}

export async function sharing({ row }) {
  const [, url] = await database("PostgreSQL");
  const proxy = await startProxy(Number(new URL(url).port));
  later(proxy.close);
  const repo = repository(tasks(10_000, (n) => ({ triggers: [{ cron: `${n % 60} 0 1 6 *` }], run: "true" })));
  const nodes = [];
  for (const name of times(20, (n) => `node-${n}`))
    nodes.push(await agent(repo, { args: ["--database", proxy.route(url), "--node", name] }));
  await sleep(20_000);
  await waitFor(async () => (await nodes[0].get("/status")).nodes.every(({ alive }) => alive));
  const shares = await Promise.all(
    nodes.map(async (_, n) => (await nodes[0].get(`/tasks?node=node-${n}&limit=1`)).total),
  );
  const [least, most] = [Math.min(...shares), Math.max(...shares)];
  row("20 agents, 10,000 tasks: tasks on each", `${least} to ${most}`, {
    target: "450 to 550",
    met: least >= 450 && most <= 550,
  });
  let queries = 0;
  // The driver sends each query in one piece.
  proxy.onRequest = () => void queries++;
  await sleep(20_000);
  row("the same, idle: queries a second, from all together", Math.round(queries / 20));
}
