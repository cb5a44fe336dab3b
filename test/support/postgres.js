// A throw-away PostgreSQL server on loopback, for tests, the chaos run and the benchmark.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { freePort } from "./network.js";

const DEBIAN = "/usr/lib/postgresql";
const program = (name) => (existsSync(DEBIAN) ? join(DEBIAN, readdirSync(DEBIAN).sort().at(-1), "bin", name) : name);

// PostgreSQL refuses to run as root.
const id = (flag) => Number(execFileSync("id", [flag, "nobody"]));
const owner = process.getuid() === 0 ? { uid: id("-u"), gid: id("-g") } : {};

export const PASSWORD = "s3cret/p@ss";

export async function query(url, text, values) {
  const client = new pg.Client(url).on("error", () => {});
  await client.connect();
  try {
    return (await client.query(text, values)).rows;
  } finally {
    await client.end();
  }
}

/** `settings` are server settings, and `files` are written into the data folder first. Call `remove` when done. */
export async function startPostgres({ settings = {}, files = {} } = {}) {
  const dir = mkdtempSync(join(tmpdir(), "rota-postgres-"));
  const data = join(dir, "data");
  const write = (path, text) => {
    writeFileSync(path, text, { mode: 0o600 });
    chownSync(path, owner.uid ?? -1, owner.gid ?? -1);
  };
  chownSync(dir, owner.uid ?? -1, owner.gid ?? -1);
  write(join(dir, "password"), PASSWORD);
  const options = { ...owner, cwd: dir, stdio: "ignore" };
  const init = ["-D", data, "-U", "rota", "-A", "scram-sha-256", "--pwfile", "password", "-E", "UTF8", "--no-sync"];
  execFileSync(program("initdb"), [...init, "--locale", "C"], options);
  for (const [name, text] of Object.entries(files)) write(join(data, name), text);

  const port = await freePort();
  const urlOf = (name) => `postgres://rota:${encodeURIComponent(PASSWORD)}@127.0.0.1:${port}/${name}`;
  const all = { listen_addresses: "127.0.0.1", port, unix_socket_directories: "", ...settings };
  const flags = Object.entries(all).flatMap(([name, value]) => ["-c", `${name}=${value}`]);
  let server;
  let databases = 0;
  const running = () => server && server.exitCode === null && server.signalCode === null;

  async function start() {
    for (let tries = 0; tries < 600; tries++) {
      // After a crash the server refuses to start until the last of its old processes has gone.
      if (!running()) server = spawn(program("postgres"), ["-D", data, ...flags], options);
      if (await query(urlOf("postgres"), "select 1").catch(() => false)) return;
      await sleep(100);
    }
    throw new Error("PostgreSQL did not start");
  }

  /** Ends the server and its connections with no checkpoint, so that the next start is a crash recovery. */
  async function crash() {
    if (!running()) return;
    server.kill("SIGQUIT");
    await once(server, "exit");
  }

  await start();
  return {
    port,
    start,
    crash,
    /** The URL of a new, empty database. */
    async createDatabase() {
      const name = `fleet${++databases}`;
      await query(urlOf("postgres"), `create database ${name}`);
      return urlOf(name);
    },
    async remove() {
      await crash();
      rmSync(dir, { recursive: true, force: true });
    },
  };
}
