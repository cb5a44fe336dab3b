// Plain Bree: a thread for each firing. Without `due`, the jobs are nightly and only loaded.
import { writeFileSync } from "node:fs";
import Bree from "bree";

const { count, files, due, ready } = JSON.parse(process.argv[2]);
const when = (n) => (due ? { date: new Date(due) } : { cron: `${n % 60} ${n % 24} 1 6 *` });
const worker = { workerData: { scheduledAt: new Date(due ?? 0).toISOString() } };
const jobs = Array.from({ length: count }, (_, n) => ({
  name: `job-${n}`,
  path: files[n % files.length],
  worker,
  ...when(n),
}));
await new Bree({ root: false, logger: false, jobs }).start();
if (ready) writeFileSync(ready, "");
setInterval(() => {}, 1000);
