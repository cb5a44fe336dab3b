// Every list and page, and every client command, with 10,000 tasks and a million runs.
import { join } from "node:path";
import Database from "better-sqlite3";
import { query } from "../../support/postgres.js";
import { ms, percentile, stopwatch, timeOf, under } from "../measure.js";
import { agent, database, repository, tasks } from "../rig.js";

/** A hundred hourly runs of each task, up to now, of which one in fifty failed. */
const history = (now) => `
  with recursive made(n) as (select cast(0 as bigint) union all select n + 1 from made where n < 999999)
  insert into runs (id, task, scope, "trigger", "scheduledAt", count, overdue, status, open, attempt, node, "startedAt", "finishedAt", "logSize")
  select 'made-' || (1000000 + n), 'task-' || (n % 10000), '', 'cron', ${now} - (1000000 - n) * 360, 1, 0,
    case when n % 51 = 0 then 'failed' else 'succeeded' end, 0, 1, 'bench',
    ${now} - (1000000 - n) * 360, ${now} - (1000000 - n) * 360 + n % 300, 0
  from made`;

const pages = (n) => ({
  overview: "/overview",
  tasks: `/tasks?cursor=${n * 100}`,
  "task search": `/tasks?search=${n}+export&state=scheduled`,
  task: `/tasks/task-${n}`,
  runs: "/runs",
  "failed runs": "/runs?status=failed",
  "a task's runs": `/runs?task=task-${n}`,
  run: `/runs/made-${1_000_000 + n * 9973}`,
  log: `/runs/made-${1_000_000 + n}/log`,
  why: `/tasks/task-${n}/why`,
  audit: `/audit?task=task-${n}`,
  nodes: "/nodes",
  timeline: "/timeline",
  alerts: "/alerts",
  status: "/status",
});

async function serve(kind, row) {
  const watch = stopwatch();
  const task = (n) => ({
    description: `Export ${n}`,
    tags: [`team-${n % 20}`],
    triggers: [{ cron: `${n % 60} ${n % 24} 1 6 *` }],
    run: "true",
  });
  const repo = repository({
    ...tasks(10_000, task),
    ...tasks(1, () => ({ triggers: [{ every: "1s" }], inline: watch.inline }), "tick"),
  });
  const args = await database(kind);
  const first = await agent(repo, { args });
  await first.stop();
  if (kind === "SQLite") new Database(join(first.stateDir, "rota.db")).exec(history(Date.now())).close();
  else await query(args[1], `${history(Date.now())}; analyze`);
  const running = await agent(repo, { args, stateDir: first.stateDir });
  const settled = (await watch.delays(watch.starts().length + 5)).length;
  const calm = (await watch.delays(settled + 15)).slice(settled);

  const taken = Object.fromEntries(Object.keys(pages(0)).map((name) => [name, []]));
  for (let n = 0; n < 60; n++) {
    for (const [name, path] of Object.entries(pages(n))) {
      const began = performance.now();
      const response = await running.request(`/api/v1${path}`);
      await response.arrayBuffer();
      if (!response.ok) throw new Error(`${path}: ${response.status}`);
      taken[name].push(performance.now() - began);
    }
  }
  const busy = percentile((await watch.delays(0)).slice(settled + calm.length), 99);
  const slowest = Object.entries(taken)
    .map(([name, all]) => [name, percentile(all, 95)])
    .sort((a, b) => b[1] - a[1]);
  const shown = slowest
    .slice(0, 4)
    .map(([name, p95]) => `${name} ${ms(p95)}`)
    .join(", ");
  row(`${slowest.length} lists and pages, ${kind}: the slowest at p95`, shown, under(100, slowest[0][1]));
  row("meanwhile: p99 start delay", ms(busy), {
    beside: `idle: ${ms(percentile(calm, 99))}`,
    ...under(percentile(calm, 99) + 50, busy),
  });

  const commands = [
    "status",
    "runs",
    "logs tick-0",
    "why task-1",
    "audit",
    "nodes",
    "alerts",
    "pause task-2",
    "run task-3 --wait",
  ];
  const times = [];
  for (const line of commands)
    times.push(`\`${line.split(" ")[0]}\` ${ms(await timeOf(running.cli(...line.split(" "))))}`);
  row(`client commands, ${kind}`, times.join(", "), { beside: `\`node -e 0\`: ${ms(await timeOf(["-e", "0"]))}` });
}

export const apiSqlite = ({ row }) => serve("SQLite", row);
export const apiPostgres = ({ row }) => serve("PostgreSQL", row);
