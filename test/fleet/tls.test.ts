import { expect, onTestFinished, test } from "vitest";
import { spawnAgent, startAgent } from "../support/agent.js";
import { query, startPostgres } from "../support/postgres.js";
import { makeRepo } from "../support/repo.js";
import { taskFiles } from "../support/tasks.js";
import { makeCertificate } from "../support/tls.js";

test("the database URL takes a password and TLS, and an untrusted certificate is refused", async () => {
  const { key, cert, env } = makeCertificate();
  const postgres = await startPostgres({ settings: { ssl: "on" }, files: { "server.key": key, "server.crt": cert } });
  onTestFinished(postgres.remove);
  const url = await postgres.createDatabase();
  const repo = makeRepo(taskFiles({ job: { run: "true" } }));

  const untrusting = spawnAgent(repo, { args: ["--database", `${url}?sslmode=verify-full`] });
  await expect.poll(untrusting.output).toContain("self-signed certificate");
  const mistaken = spawnAgent(repo, { args: ["--database", url.replace("rota:", "rota:wrong")] });
  await expect.poll(mistaken.output).toContain("password authentication failed");

  const database = `${url}?sslmode=verify-full&sslrootcert=${env.NODE_EXTRA_CA_CERTS}`;
  const agent = await startAgent(repo, { args: ["--database", database] });
  expect((await agent.cli("run", "job", "--wait")).code).toBe(0);
  const encrypted =
    "select distinct ssl from pg_stat_ssl join pg_stat_activity using (pid) where application_name = 'rota'";
  expect(await query(url, encrypted)).toEqual([{ ssl: true }]);
});
