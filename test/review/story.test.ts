import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { makeKey } from "../source/support.js";
import { startAgent } from "../support/agent.js";
import { rota } from "../support/cli.js";
import { tempDir } from "../support/files.js";
import { makeRepo } from "../support/repo.js";

test("from a crontab to a failure that audit and why trace to its commit", async () => {
  const repo = makeRepo();
  const here = (args, input = "") => rota(args, { cwd: repo.dir, input });
  expect((await here(["import", "crontab", "--node", "db-1"], "# Nightly report\n0 3 29 2 * echo report\n")).code).toBe(
    0,
  );
  expect((await here(["init"])).code).toBe(0);
  repo.commit({}, "Move off cron");
  const agent = await startAgent(repo, { args: ["--node", "db-1", "--branch", "main"] });
  expect((await agent.cli("run", "echo-report", "--wait")).code).toBe(0);

  repo.git("switch", "-c", "faster");
  const file = "tasks.d/echo-report.yaml";
  const edited = readFileSync(join(repo.dir, file), "utf8")
    .replace('cron: "0 3 29 2 *"', "every: 1s")
    .replace("echo report", "exit 3");
  const culprit = repo.commit({ [file]: edited }, "Report more often");
  const { stdout } = await here(["plan", "--format", "markdown", "--state-dir", agent.stateDir]);
  for (const line of ["1 changed", "→ 86,400 a day", "exit 3", "nodes: db-1"]) expect(stdout).toContain(line);

  repo.git("switch", "main");
  repo.git("merge", "--ff-only", "faster");
  expect((await agent.cli("sync")).code).toBe(0);
  await expect
    .poll(async () => (await agent.json("runs", "echo-report", "--status", "failed")).length)
    .toBeGreaterThan(0);
  const [run] = await agent.json("runs", "echo-report", "--status", "failed");
  expect(run).toMatchObject({ commit: culprit, exitCode: 3, node: "db-1" });

  const why = (await agent.cli("why", "echo-report", "--at", run.scheduledAt)).stdout;
  expect(why).toMatch("failed");
  expect(why).toMatch(culprit.slice(0, 7));
  const audit = (await agent.cli("audit", "echo-report")).stdout;
  for (const part of [culprit.slice(0, 7), "Report more often", "Test Author", "db-1", "Move off cron"])
    expect(audit).toContain(part);
});

test("with --allowed-signers, an agent applies only commits that a listed key signed", async () => {
  const [trusted, stranger] = [makeKey(), makeKey()];
  const signers = join(tempDir({ signers: `author@example.com ${readFileSync(`${trusted}.pub`)}` }), "signers");
  const repo = makeRepo();
  // The agent follows `main`, which sees a commit only once it has its signature.
  repo.git("switch", "-c", "work");
  const publish = (word, key) => {
    repo.commit({ "tasks.d/say.yaml": `run: echo ${word}\n` }, `Say ${word}`);
    if (key) repo.git("-c", "gpg.format=ssh", "commit", "--amend", "--no-edit", `-S${key}`);
    repo.git("branch", "--force", "main");
    return repo.head();
  };
  const first = publish("first", trusted);
  const agent = await startAgent(repo, { args: ["--allowed-signers", signers, "--branch", "main"] });
  const says = async () => {
    await agent.cli("run", "say", "--wait");
    return (await agent.cli("logs", "say")).stdout;
  };

  for (const [key, reason] of [
    [undefined, /not signed/],
    [stranger, /does not allow/],
  ]) {
    const commit = publish(key ? "forged" : "unsigned", key);
    expect((await agent.cli("sync")).code).toBe(1);
    const status = await agent.json("status");
    expect(status).toMatchObject({ commit: first, rejected: { commit } });
    expect(JSON.stringify(status.rejected.errors)).toMatch(reason);
    expect(await says()).toBe("first\n");
  }

  const second = publish("second", trusted);
  expect((await agent.cli("sync")).code).toBe(0);
  expect(await agent.json("status")).toMatchObject({ commit: second, rejected: null });
  expect(await says()).toBe("second\n");

  await agent.stop();
  writeFileSync(signers, "");
  const again = await startAgent(repo, {
    stateDir: agent.stateDir,
    args: ["--allowed-signers", signers, "--branch", "main"],
  });
  expect((await again.cli("sync")).code).toBe(1);
  expect(await again.json("status")).toMatchObject({ commit: second, rejected: { commit: second } });
});
