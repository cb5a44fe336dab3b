// Commands that need no agent, and the audit.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { atMost, ms, timeOf } from "../measure.js";
import { agent, CLI, repository, scratch, tasks, times, write } from "../rig.js";

const PARSE = fileURLToPath(new URL("../peers/parse.js", import.meta.url));
const typical = (n, hour = 3) => ({
  description: `Export ${n}`,
  triggers: [{ cron: `${n % 60} ${hour} * * mon-fri` }],
  timezone: "Europe/Berlin",
  env: { TABLE: `table_${n}` },
  run: `export-table ${n}`,
  timeout: "1h",
});

export async function offline({ row }) {
  const bareNode = await timeOf(["-e", "0"], { rounds: 15 });
  for (const count of [10, 10_000]) {
    const { dir: cwd } = repository(tasks(count, typical));
    write(
      cwd,
      tasks(3, (n) => typical(n, 4)),
    );
    const small = count === 10;
    const parsing = small ? 0 : await timeOf([PARSE], { cwd, rounds: 3 });
    for (const words of [["validate"], ["plan", "HEAD"], ["next"]]) {
      const own = await timeOf([CLI, ...words], { cwd, rounds: small ? 9 : 3 });
      const rest = small ? atMost(8, own, bareNode, "`node -e 0`") : atMost(2, own, parsing, "reading and parsing");
      row(`\`rota ${words[0]}\`, ${count.toLocaleString("en")} tasks`, ms(own), rest);
    }
    const crontab = join(scratch(), "crontab");
    write("/", { [crontab]: times(count, (n) => `${n % 60} 3 * * * /usr/bin/export-${n} > /dev/null\n`).join("") });
    const imported = await timeOf(() => [CLI, "import", "crontab", crontab, "--dir", scratch()], { rounds: 3 });
    row(`\`rota import crontab\`, ${count.toLocaleString("en")} lines`, ms(imported));
    if (small)
      row(
        "`rota try`",
        ms(await timeOf([CLI, "try", "task-0"], { cwd: repository(tasks(1, () => ({ run: "true" }))).dir })),
      );
  }
  row("`rota init`", ms(await timeOf(() => [CLI, "init", "--dir", scratch()])));
}

export async function audit({ row }) {
  const bareNode = await timeOf(["-e", "0"], { rounds: 15 });
  for (const commits of [10, 10_000]) {
    const repo = repository(tasks(100, typical));
    const commit = (n) => {
      const [[path, text]] = Object.entries(
        tasks(1 + (n % 100), (task) => ({ ...typical(task), timeout: `${n + 1}m` })),
      ).slice(-1);
      const parent = n === 0 ? "from refs/heads/main^0\n" : "";
      const head = `commit refs/heads/main\ncommitter Bench <bench@example.com> ${1.7e9 + n} +0000\ndata 4\nEdit\n${parent}`;
      return `${head}M 100644 inline ${path}\ndata ${text.length}\n${text}\n`;
    };
    execFileSync("git", ["fast-import", "--quiet"], { cwd: repo.dir, input: times(commits, commit).join("") });
    const running = await agent(repo);
    // Each round asks about another task, so that no answer is one that the agent has kept.
    const log = await timeOf((n) => ["log", "--follow", "--", `tasks.d/0/task-${n}.yaml`], {
      command: "git",
      cwd: repo.dir,
    });
    const own = await timeOf((n) => running.cli("audit", `task-${n}`));
    const rest = commits === 10 ? atMost(8, own, bareNode, "`node -e 0`") : atMost(2, own, log, "`git log --follow`");
    row(`\`rota audit TASK\`, ${commits.toLocaleString("en")} commits`, ms(own), rest);
    await running.stop();
  }
}
