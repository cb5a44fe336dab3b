// Installs Rota as its users do. Where npm has no ready-made SQLite binding, each install compiles one.
import { execFile } from "node:child_process";
import { cpSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { tempDir } from "../support/files.js";
import { startProcess } from "../support/process.js";
import { makeRepo } from "../support/repo.js";
import { EVERY_SECOND, taskFiles } from "../support/tasks.js";

const outsideNpm = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(?!config_(registry|nodedir|cafile))/i.test(name)),
);
const run = async (cwd, command, ...args) =>
  (await promisify(execFile)(command, args, { cwd, env: outsideNpm })).stdout;

/** This project's files as they are now, in a repository of their own, with nothing installed or built. */
async function freshClone() {
  const repo = makeRepo();
  const files = await run(".", "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard");
  for (const file of files.split("\0").filter(Boolean)) cpSync(file, join(repo.dir, file));
  repo.commit({});
  return repo.dir;
}

const sources = {
  "a git URL": async () => ["--install-links", `git+file://${await freshClone()}`],
  "npm pack": async () => {
    const [clone, out] = [await freshClone(), tempDir()];
    await run(clone, "npm", "pack", "--pack-destination", out);
    return [join(out, readdirSync(out)[0])];
  },
};

test.each(Object.keys(sources))(
  "installed from %s, it runs a TypeScript task",
  { timeout: 1_200_000 },
  async (source) => {
    const prefix = tempDir();
    await run(prefix, "npm", "install", "--global", "--prefix", prefix, ...(await sources[source]()));
    const rota = join(prefix, "bin", "rota");
    const repo = makeRepo({
      ...taskFiles({ job: { triggers: EVERY_SECOND, script: "jobs/sum.ts" } }),
      "jobs/sum.ts": "enum Part { Two = 2 }\nexport default (): number => 40 + Part.Two;\n",
    });
    const state = ["--state-dir", tempDir()];
    const agent = startProcess(rota, ["agent", "--listen", "127.0.0.1:0", ...state], { cwd: repo.dir });
    const succeeded = async () =>
      JSON.parse(await run(prefix, rota, "runs", "--status", "succeeded", "--json", ...state));
    await expect.poll(succeeded).toContainEqual(expect.objectContaining({ task: "job", output: 42 }));
    const page = await fetch(JSON.parse(await run(prefix, rota, "status", "--json", ...state)).url);
    expect([page.status, page.headers.get("content-type")]).toEqual([200, expect.stringContaining("text/html")]);
    agent.signal("SIGTERM");
    expect(await agent.exited).toBe(0);
  },
);

test("npm start shows this repository's own tasks running", async () => {
  const start = startProcess("npm", ["start"], { env: { XDG_STATE_HOME: tempDir() } });
  for (const task of ["hello", "memory", "disk-space"])
    await expect.poll(() => start.output).toContain(`${task} succeeded`);
  start.signal("SIGINT");
  await start.exited;
  expect(start.output).toContain("stopped");
});
