import { existsSync, mkdirSync, readdirSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { tempDir } from "../support/files.js";
import { isAlive, pidsIn, run, setUp } from "./support.js";

test.each([
  ["true", {}, { status: "succeeded", exitCode: 0 }],
  ["exit 3", {}, { status: "failed", exitCode: 3, reason: "exited with code 3" }],
  ["exit 3", { okExitCodes: [0, 3] }, { status: "succeeded", exitCode: 3 }],
  ["false | gzip > x", {}, { status: "failed", exitCode: 1 }],
  ["false; echo on", { shell: ["/bin/sh", "-c"] }, { status: "succeeded", log: "on\n" }],
  ["kill -9 $$", {}, { status: "failed", reason: "killed by SIGKILL" }],
  [["echo", "$HOME; x"], {}, { log: "$HOME; x\n" }],
  [["no-such-program"], {}, { status: "failed", reason: "cannot start no-such-program: no such program" }],
  ["echo 1; echo 2 >&2; echo 3 > /dev/stderr; echo 4 > /dev/stdout; cat", {}, { log: "1\n2\n3\n4\n" }],
  ["echo '::checkpoint row 1'; printf '::checkpoint row 2'", {}, { checkpoints: ["row 1", "row 2"] }],
  ["printf 'a\\0\\377'", {}, { bytes: Buffer.from([97, 0, 255]) }],
  ['echo \'{"n":1}\' > "$ROTA_OUTPUT"', {}, { status: "succeeded", output: { n: 1 } }],
  ['echo oops > "$ROTA_OUTPUT"', {}, { status: "failed", reason: "ROTA_OUTPUT does not hold valid JSON" }],
  ['head -c 1048577 /dev/zero > "$ROTA_OUTPUT"', {}, { status: "failed", reason: expect.stringContaining("1 MB") }],
  ['mkfifo "$ROTA_OUTPUT"', {}, { status: "failed", reason: expect.stringContaining("regular file") }],
])("%j %j", async (command, more, expected) => {
  const { finish } = await setUp();
  expect(await finish(run(command, more))).toMatchObject(expected);
});

test("output that a helper writes just after the command has ended is kept", async () => {
  const { finish } = await setUp();
  const command = run("trap '' TERM; exec > >(sleep 0.05; cat); echo late");
  expect((await finish(command, { grace: 999_000 })).log).toContain("late\n");
});

test("a background process has half a second before it is asked to stop", async () => {
  const { finish } = await setUp();
  await finish(run("true"));
  const began = performance.now();
  expect((await finish(run("sleep 999 &"))).log).toContain("left behind");
  expect(performance.now() - began).toBeGreaterThan(450);
});

test("a command sees its run, its own variables, and only the basics of the agent's", async () => {
  vi.stubEnv("ROTA_SECRET_DB", "hidden");
  const { finish } = await setUp();
  const { log } = await finish(run(["env"]), { env: { MODE: "010" }, facts: { task: "backup", attempt: 2 } });
  expect(log.split("\n")).toEqual(
    expect.arrayContaining(["MODE=010", "ROTA_TASK=backup", "ROTA_ATTEMPT=2", `PATH=${process.env.PATH}`]),
  );
  expect(log).not.toContain("hidden");
});

test("input and secrets arrive as text, and secrets are masked in the log only", async () => {
  const { finish } = await setUp();
  const secret = "a=\"b\" $(c)\nsecond 'line'";
  const input = { text: "$(touch x) `y`" };
  const command = 'cat "$ROTA_INPUT"; echo "$S"; node -p "JSON.stringify(process.env.S)" | tee "$ROTA_OUTPUT"';
  const result = await finish(run(command), { env: { S: secret }, secrets: [secret], facts: { input } });
  expect(result).toMatchObject({ output: secret, log: `${JSON.stringify(input)}***\n"***"\n` });
});

test("a missing folder and a missing user are named", async () => {
  const { finish, dir } = await setUp();
  expect((await finish(run("true"), { cwd: join(dir, "gone") })).reason).toContain("gone: no such folder");
  expect((await finish(run("true"), { user: "no-such-user" })).reason).toBe(
    'cannot run as user "no-such-user": this machine has no such user',
  );
});

test("another user gets files of their own, or the job says why not", async () => {
  const { finish, runner } = await setUp();
  const facts = { runId: "shared", input: 7 };
  await finish(run('echo one > "$ROTA_TMP/file"'), { facts });
  const command = 'echo two >> "$ROTA_TMP/file"; cp "$ROTA_INPUT" "$ROTA_OUTPUT"; echo $USER $(id -un) > /dev/stderr';
  const result = await finish(run(command), { user: "nobody", cwd: "/", facts });
  if (process.getuid() !== 0) return expect(result.reason).toContain("only an agent that runs as root");
  expect(result).toMatchObject({ status: "succeeded", output: 7, log: "nobody nobody\n" });
  const { log } = await finish(run('cat "$ROTA_TMP/file"; ls -ld "$ROTA_TMP"'), { facts });
  expect(log).toMatch(/^one\ntwo\ndrwx------/);
  runner.release("shared");
  await expect.poll(() => existsSync(log.trim().split(" ").at(-1))).toBe(false);
});

test("scratch is shared by a run, outlives the runner, and goes on release or when stale", async () => {
  const workDir = tempDir();
  const first = await setUp({}, workDir);
  await first.finish(run('echo kept > "$ROTA_TMP/file"'), { facts: { runId: "r" } });
  await first.runner.close();
  mkdirSync(join(workDir, "scratch/old"));
  utimesSync(join(workDir, "scratch/old"), 0, 0);
  const { finish, runner } = await setUp({}, workDir);
  expect((await finish(run('cat "$ROTA_TMP/file"'), { facts: { runId: "r" } })).log).toBe("kept\n");
  runner.release("r");
  await expect.poll(() => readdirSync(join(workDir, "scratch"))).toEqual([]);
});

test("a retry that starts at once gets an empty scratch folder, and keeps it", async () => {
  const { finish, runner, workDir } = await setUp();
  const facts = { runId: "r" };
  await finish(run('cd "$ROTA_TMP"; seq 3000 | xargs touch'), { facts });
  runner.release("r");
  expect(await finish(run('ls "$ROTA_TMP"; echo kept > "$ROTA_TMP/file"'), { facts })).toMatchObject({ log: "" });
  await runner.close();
  expect(readdirSync(join(workDir, "scratch"), { recursive: true })).toEqual(["r", "r/file"]);
});

test.each([
  "sleep 999 & echo $! >> pids; wait",
  "(trap '' TERM; echo $BASHPID >> pids; sleep 999) & wait",
  "trap '' TERM; sleep 999 & echo $! >> pids; wait",
  "set -m; sleep 999 & echo $! >> pids; wait",
  "(trap '' TERM; exec env -i sh -c 'echo $$ >> pids; exec sleep 999') & wait",
  `node -e 'c = child_process.spawn("sleep", ["999"], { detached: true, stdio: "ignore" }); c.unref(); console.log(c.pid)' >> pids; sleep 999`,
])("nothing is left after stopping: %s", async (command) => {
  const { start, dir } = await setUp();
  const job = start(run(command));
  const [pid] = await pidsIn(dir, 1);
  job.stop();
  expect((await job.result).status).toBe("stopped");
  expect(isAlive(pid)).toBe(false);
});

test("a stopped command gets its grace to clean up", async () => {
  const { start } = await setUp();
  const job = start(run("trap 'sleep 0.2; echo tidy; exit 0' TERM; sleep 999 & echo up; wait"), { grace: 2 ** 32 });
  await job.printed("up");
  job.stop();
  expect(await job.result).toMatchObject({ status: "stopped", log: "up\ntidy\n" });
});

test.each(["sleep 999 & echo $! >> pids", "trap '' TERM; env -i sleep 999 > /dev/null 2>&1 & echo $! >> pids"])(
  "what a finished command left behind is ended: %s",
  async (command) => {
    const { finish, dir } = await setUp();
    expect(await finish(run(command))).toMatchObject({
      status: "succeeded",
      log: expect.stringContaining("left behind"),
    });
    expect(isAlive((await pidsIn(dir, 1))[0])).toBe(false);
  },
);

test("many commands at once each keep their own log", async () => {
  const { finish } = await setUp();
  const numbers = Array.from({ length: 200 }, (_, n) => n);
  const results = await Promise.all(numbers.map((n) => finish(run(`echo ${n}`))));
  expect(results.map(({ log }) => log)).toEqual(numbers.map((n) => `${n}\n`));
});
