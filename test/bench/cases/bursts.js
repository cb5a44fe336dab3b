// 1,000 tasks due in the same second. Every figure is of the first burst of a new agent: the median of three.
import { once } from "node:events";
import { appendFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { atMost, mb, median, memory, ms, percentile, stopwatch, timeOf, under } from "../measure.js";
import { agent, database, later, peer, repository, scratch, tasks, times, until, write } from "../rig.js";

const COUNT = 1000;
const LEAD = 10_000;
const soon = () => Math.ceil((Date.now() + LEAD) / 1000) * 1000;

async function thrice(measure) {
  const rounds = [await measure(), await measure(), await measure()];
  return { p99: median(rounds.map(({ p99 }) => p99)), bytes: median(rounds.map(({ bytes }) => bytes)) };
}

async function observe(running, watch) {
  const result = { p99: percentile(await watch.delays(COUNT), 99), bytes: memory(running.pid) };
  await running.stop();
  return result;
}

const rota = (kind, action, files = () => ({})) =>
  thrice(async () => {
    const [args, watch, due] = [await database(kind), stopwatch(), soon()];
    const triggers = [{ once: new Date(due).toISOString() }];
    const repo = repository({ ...files(watch), ...tasks(COUNT, (n) => ({ triggers, ...action(n, watch) })) });
    const running = await agent(repo, { args });
    await until(due + 500);
    return observe(running, watch);
  });

const scripts = (kind, count, ending = () => "mjs") =>
  rota(
    kind,
    (n) => ({ script: `jobs/${n % count}.${ending(n)}` }),
    (watch) =>
      Object.fromEntries(
        times(count, (n) => [
          `jobs/${n}.${ending(n)}`,
          `// ${n}\n${watch.module(ending(n) === "ts" ? ": { scheduledAt: string }" : "")}`,
        ]),
      ),
  );

export async function sqlite({ row }) {
  const [dir, watch] = [scratch(), stopwatch()];
  const job = `const ctx = require("node:worker_threads").workerData;\n${watch.inline}\n`;
  write(dir, Object.fromEntries(times(50, (n) => [`${n}.js`, job])));
  const files = times(50, (n) => join(dir, `${n}.js`));
  const bree = await observe(peer("bree", { count: COUNT, files, due: soon() }), watch);
  for (const count of [1, 50]) {
    const own = await scripts("SQLite", count);
    row(
      `1,000 scripts in ${count} file(s), SQLite: p99 start delay`,
      ms(own.p99),
      atMost(1 / 100, own.p99, bree.p99, "Bree"),
    );
    row("the same: memory", mb(own.bytes), atMost(1 / 10, own.bytes, bree.bytes, "Bree", mb));
  }
  const { p99 } = await scripts("SQLite", COUNT, (n) => (n % 2 ? "ts" : "mjs"));
  row("1,000 scripts in 1,000 files, half TypeScript: p99", ms(p99), atMost(1 / 20, p99, bree.p99, "Bree"));
}

export async function postgres({ row }) {
  const graphile = await thrice(async () => {
    const [[, url], watch] = [await database("PostgreSQL"), stopwatch()];
    // Its cron fires on the minute, and it too gets time to start.
    if (Date.now() % 60_000 > 60_000 - LEAD) await until(Math.ceil(Date.now() / 60_000) * 60_000 + 100);
    return observe(peer("graphile", { count: COUNT, url, file: watch.file }), watch);
  });
  for (const count of [1, 50]) {
    const { p99 } = await scripts("PostgreSQL", count);
    row(
      `1,000 scripts in ${count} file(s), PostgreSQL: p99 start delay`,
      ms(p99),
      atMost(1 / 2, p99, graphile.p99, "graphile-worker"),
    );
  }
}

export async function shell({ row }) {
  const loop = await thrice(async () => {
    const watch = stopwatch();
    const start =
      'export ROTA_SCHEDULED_AT=$(date -u +%FT%T.%3NZ); for n in $(seq "$1"); do bash -eo pipefail -c "$0" & done; wait';
    await timeOf(["-c", start, watch.shell, `${COUNT}`], { command: "bash", rounds: 1 });
    return { p99: percentile(await watch.delays(COUNT), 99) };
  });
  const { p99 } = await rota("SQLite", (_, watch) => ({ run: watch.shell }));
  row("1,000 shell commands: p99 start delay", ms(p99), atMost(2, p99, loop.p99, "a bare shell loop"));
}

export async function actions({ row }) {
  const inline = await rota("SQLite", (_, watch) => ({ inline: watch.inline }));
  row("1,000 `inline` tasks: p99 start delay", ms(inline.p99));
  const steps = (watch) =>
    ["return 1", "return 2", watch.inline].map((code, n) => ({ name: `step${n}`, inline: code }));
  const groups = await rota("SQLite", (_, watch) => ({ steps: steps(watch) }));
  row("1,000 groups of three steps: p99 delay of the last step", ms(groups.p99));

  const server = createServer((request, response) => {
    appendFileSync(request.headers["x-file"], `${request.headers["x-due"]} ${Date.now()}\n`);
    response.end();
  });
  await once(server.listen({ port: 0, host: "127.0.0.1", backlog: 2 * COUNT }), "listening");
  later(() => server.close());
  const url = `http://127.0.0.1:${server.address().port}/`;
  const http = await rota("SQLite", (_, { file }) => ({
    http: { url, headers: { "x-file": file, "x-due": "${{ run.scheduledAt }}" } },
  }));
  row("1,000 `http` tasks: p99 delay at the server", ms(http.p99));
}

export async function after({ row }) {
  for (const kind of ["SQLite", "PostgreSQL"]) {
    const watch = stopwatch();
    // Each link hands on the moment at which it ended, and the next one takes that as its due time.
    const inline = `if (ctx.input) { ctx = { scheduledAt: ctx.input }; ${watch.inline} } return new Date().toISOString();`;
    const link = (n) => ({ triggers: [n === 0 ? { every: "1s" } : { after: { task: `task-${n - 1}` } }], inline });
    const running = await agent(repository(tasks(11, link)), { args: await database(kind) });
    const delay = median(await watch.delays(100));
    row(`a chain of ten \`after\` tasks, ${kind}: median from cause to start`, ms(delay), under(50, delay));
    await running.stop();
  }
}
