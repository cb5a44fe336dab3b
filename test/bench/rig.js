// What the cases are built from: repositories, agents and peers as real processes, all removed after each case.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { stringify } from "yaml";
import { startPostgres } from "../support/postgres.js";

export const CLI = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
const undo = [];

export const later = (action) => undo.push(action);

export async function cleanUp() {
  for (const action of undo.splice(0).reverse()) await action();
}

export function scratch() {
  const dir = mkdtempSync(join(tmpdir(), "rota-bench-"));
  later(() => rmSync(dir, { recursive: true, force: true, maxRetries: 10 }));
  return dir;
}

export async function waitFor(condition, interval = 20, limit = 300_000) {
  for (const deadline = Date.now() + limit; Date.now() < deadline; await sleep(interval)) {
    const found = await condition();
    if (found) return found;
  }
  throw new Error(`Waited in vain for ${condition}`);
}

export const until = (instant) => sleep(Math.max(0, instant - Date.now()));
export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/** `count` task files, a hundred to a folder. */
export function tasks(count, make, prefix = "task") {
  return Object.fromEntries(
    times(count, (n) => [`tasks.d/${Math.floor(n / 100)}/${prefix}-${n}.yaml`, stringify(make(n))]),
  );
}

export function write(dir, files) {
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), text);
  }
}

export function repository(files) {
  const dir = scratch();
  const settings = ["user.name=Bench", "user.email=bench@example.com", "commit.gpgsign=false", "gc.auto=0"];
  const git = (...args) =>
    execFileSync("git", [...settings.flatMap((pair) => ["-c", pair]), ...args], {
      cwd: dir,
      stdio: "pipe",
      maxBuffer: 2 ** 30,
    });
  const commit = (changes) => {
    write(dir, changes);
    git("add", "--all");
    git("commit", "--quiet", "--message", "Change tasks");
  };
  git("init", "--initial-branch=main");
  commit(files);
  return { dir, git, commit };
}

/** A Node program whose output goes to a file. */
export function program(args, env = {}) {
  const log = openSync(join(scratch(), "log"), "a");
  const child = spawn(process.execPath, args, { env: { ...process.env, ...env }, stdio: ["ignore", log, "inherit"] });
  const exited = once(child, "exit");
  const stop = (signal = "SIGTERM") => child.kill(signal) && exited;
  later(() => stop("SIGKILL"));
  return { pid: child.pid, stop };
}

export const peer = (name, settings) =>
  program([fileURLToPath(new URL(`peers/${name}.js`, import.meta.url)), JSON.stringify(settings)]);

/** Flags that give an agent an empty database of this kind. */
export async function database(kind) {
  if (kind === "SQLite") return [];
  const postgres = await startPostgres();
  later(postgres.remove);
  return ["--database", await postgres.createDatabase()];
}

/** The built agent with its default settings, once it is ready. */
export async function agent(repo, { args = [], stateDir = scratch(), env } = {}) {
  const began = performance.now();
  const started = program(
    [CLI, "agent", "--repo", repo.dir, "--state-dir", stateDir, "--listen", "127.0.0.1:0", ...args],
    env,
  );
  const file = join(stateDir, "agent.json");
  const { url, token } = await waitFor(() => {
    const address = existsSync(file) && JSON.parse(readFileSync(file, "utf8"));
    return address.pid === started.pid && address;
  });
  const request = (path, init) => fetch(url + path, { ...init, headers: { authorization: `Bearer ${token}` } });
  await waitFor(async () => (await request("/readyz")).ok, 50);
  const get = async (path) => (await request(`/api/v1${path}`)).json();
  const cli = (...words) => [CLI, ...words, "--state-dir", stateDir];
  return { ...started, stateDir, token, request, get, cli, readyAfter: performance.now() - began };
}
