// graphile-worker's cron, with its local queue and batched completion turned on.
import { appendFileSync } from "node:fs";
import { Logger, parseCronItems, run } from "graphile-worker";

const { count, url, file } = JSON.parse(process.argv[2]);
const items = Array.from({ length: count }, (_, n) => ({ task: "note", identifier: `job-${n}`, match: "* * * * *" }));
const worker = {
  concurrentJobs: 24,
  maxPoolSize: 25,
  localQueue: { size: count },
  completeJobBatchDelay: 50,
  failJobBatchDelay: 50,
};
await run({
  connectionString: url,
  logger: new Logger(() => () => {}),
  preset: { worker },
  parsedCronItems: parseCronItems(items),
  taskList: { note: ({ _cron }) => appendFileSync(file, `${_cron.ts} ${Date.now()}\n`) },
});
