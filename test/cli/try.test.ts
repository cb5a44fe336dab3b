import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { CLI, rota } from "../support/cli.js";
import { tempDir } from "../support/files.js";
import { startProcess } from "../support/process.js";
import { startSmtp } from "../support/smtp.js";

const tryJob = (yaml, ...flags) => rota(["try", "job", "--dir", tempDir({ "tasks.d/job.yaml": yaml }), ...flags]);

test("prints the log, the output and the result", async () => {
  const yaml = 'timezone: Europe/Berlin\nrun: printf $ROTA_SCHEDULED_AT; cp "$ROTA_INPUT" "$ROTA_OUTPUT"';
  const { code, stdout, stderr } = await tryJob(yaml, "--input", '{"a": 1}', "--at", "2027-03-01 09:00");
  expect([code, stdout]).toEqual([0, '2027-03-01T08:00:00Z\noutput: {"a":1}\n']);
  expect(stderr).toMatch(/^job succeeded in /);
});

test.each([
  ["run: exit 3", [], 1, /job failed in .*3/],
  ["run: x\ntrigers: []", [], 1, /job\.yaml:2:1: /],
  ["name: jobs\nrun: x", [], 2, /no task "job": did you mean "jobs"/],
  ["name: other\nrun: x", [], 2, /no task "job"/],
  ["run: x", ["--input", "{a}"], 2, /--input must be JSON/],
  ["run: x", ["--at", "soon"], 2, /soon/],
])("%j with %j exits %i", async (yaml, flags, code, message) => {
  expect(await tryJob(yaml, ...flags)).toMatchObject({ code, stderr: expect.stringMatching(message) });
});

async function cancelGroup(undo) {
  const steps = [
    { name: "a", run: "true", rollback: { run: undo } },
    { name: "b", run: "echo ready; sleep 999" },
  ];
  const cwd = tempDir({ "tasks.d/job.yaml": JSON.stringify({ steps }) });
  const child = startProcess(process.execPath, [CLI, "try", "job"], { cwd });
  await expect.poll(() => child.output).toContain("ready");
  child.signal("SIGINT");
  return child;
}

test.each([
  ["exit 1", "failed"],
  ["true", "done"],
])("a rollback is not judged by its step's okExitCodes: %s", async (undo, verdict) => {
  const yaml = `steps:\n- { name: a, run: exit 1, okExitCodes: [1], rollback: { run: "${undo}" } }\n- { name: b, run: exit 2 }`;
  const { stdout, stderr } = await rota(["try", "job"], { cwd: tempDir({ "tasks.d/job.yaml": yaml }) });
  expect(stdout + stderr).toContain(`rollback: ${verdict}`);
});

test("Ctrl-C cancels and rolls back", async () => {
  const child = await cancelGroup("echo undone");
  expect(await child.exited).toBe(1);
  expect(child.output).toContain("undone");
  expect(child.output).toContain("rollback: done\njob cancelled");
});

test("a later Ctrl-C kills the rollback", async () => {
  const child = await cancelGroup("sleep 999");
  const pressAgain = () => {
    if (!child.output.includes("job cancelled")) child.signal("SIGINT");
    return child.output;
  };
  await expect.poll(pressAgain, { interval: 600 }).toContain("rollback: pending");
});

test("a closed pipe does not cut a group off", async () => {
  const steps = [
    { name: "a", run: "seq 100000", rollback: { run: "touch undone" } },
    { name: "b", run: "false" },
  ];
  const cwd = tempDir({ "tasks.d/job.yaml": JSON.stringify({ steps }) });
  const child = startProcess(
    "bash",
    ["-o", "pipefail", "-c", '"$@" 2>&1 | true', "-", process.execPath, CLI, "try", "job"],
    { cwd },
  );
  expect(await child.exited).toBe(1);
  expect(readdirSync(cwd)).toContain("undone");
});

test.each(["starttls", "implicit"])("mail logs in over TLS (%s)", async (tls) => {
  const auth = { user: "rota", password: 'pa$$ "word"' };
  const smtp = await startSmtp({ tls, auth });
  const cwd = tempDir({
    "rota.yaml": JSON.stringify({ smtp: smtp.settings }),
    "tasks.d/job.yaml": "mail: { to: a@example.com, subject: Hello, text: Text }",
  });
  const secrets = tempDir({ smtp: `${auth.password}\n` });
  expect(await rota(["try", "job", "--secrets-dir", secrets], { cwd, env: smtp.env })).toMatchObject({ code: 0 });
  expect(smtp.logins).toEqual([{ ...auth, secure: true }]);
  expect(smtp.messages).toMatchObject([{ subject: "Hello" }]);
});
