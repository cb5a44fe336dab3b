import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { createServer as createHttpsServer } from "node:https";
import { createServer } from "node:net";
import { userInfo } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { tempDir } from "../support/files.js";
import { freePort } from "../support/network.js";
import { makeRepo } from "../support/repo.js";
import { makeCertificate } from "../support/tls.js";
import { follow, makeKey, setEnv, setGitConfig, TASK } from "./support.js";

const PASSWORD = "s3cret $x/@";

async function serve(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  setEnv({ no_proxy: "127.0.0.1" });
  return `127.0.0.1:${server.address().port}`;
}

/** `git http-backend` behind TLS and a password. */
async function privateHttps() {
  const repo = makeRepo(TASK);
  const certificate = makeCertificate();
  const server = createHttpsServer(certificate, async (request, response) => {
    if (request.headers.authorization !== `Basic ${btoa(`bot:${PASSWORD}`)}`) {
      return response.writeHead(401, { "www-authenticate": "Basic" }).end();
    }
    const [PATH_INFO, QUERY_STRING] = request.url.split("?");
    const env = {
      PATH: process.env.PATH,
      GIT_PROJECT_ROOT: repo.dir,
      GIT_HTTP_EXPORT_ALL: "1",
      PATH_INFO,
      QUERY_STRING,
    };
    const output = execFileSync("git", ["http-backend"], {
      env: { ...env, REQUEST_METHOD: request.method, CONTENT_TYPE: request.headers["content-type"] },
      input: Buffer.concat(await request.toArray()),
    });
    response.setHeader("content-type", /Content-Type: (\S+)/.exec(output)[1]);
    response.end(output.subarray(output.indexOf("\r\n\r\n") + 4));
  });
  setEnv({ GIT_SSL_CAINFO: certificate.env.NODE_EXTRA_CA_CERTS });
  return { head: repo.head(), place: `${await serve(server)}/.git` };
}

describe("over HTTPS", () => {
  test("a password in the URL works, and is saved nowhere", async () => {
    const { head, place } = await privateHttps();
    const store = join(tempDir(), "credentials");
    setGitConfig(`[credential]\nhelper = store --file=${store}\n`);
    const { source, stateDir } = await follow(`https://bot:${encodeURIComponent(PASSWORD)}@${place}`);
    expect(await source.fetch()).toBe(head);
    expect(JSON.stringify(await source.origin())).not.toContain("s3cret");
    expect(spawnSync("grep", ["-r", "s3cret", stateDir]).status).toBe(1);
    expect(existsSync(store)).toBe(false);
  });

  test.each(["GIT_ASKPASS", "a credential helper"])("%s works", async (means) => {
    const { head, place } = await privateHttps();
    const dir = tempDir({
      ask: `#!/bin/sh\necho '${PASSWORD}'\n`,
      store: `https://bot:${encodeURIComponent(PASSWORD)}@${place.split("/")[0]}\n`,
    });
    if (means === "GIT_ASKPASS") setEnv({ GIT_ASKPASS: join(dir, "ask") });
    else setGitConfig(`[credential]\nhelper = store --file=${dir}/store\n`);
    expect(await (await follow(`https://bot@${place}`)).source.fetch()).toBe(head);
  });

  test.each([
    ["", "terminal prompts disabled"],
    ["wr0ng@", "terminal prompts disabled"],
    ["bot:wr0ng@", "Authentication failed"],
  ])("the login '%s' fails with no prompt, and is not shown", async (login, reason) => {
    const { place } = await privateHttps();
    const error = await (await follow(`https://${login}${place}`)).source.fetch().catch((failure) => failure);
    expect(error.message).toContain(reason);
    expect(error.message).not.toContain("wr0ng");
  });
});

describe("over SSH", () => {
  async function privateSsh() {
    const [repo, key, hostKey, port] = [makeRepo(TASK), makeKey(), makeKey(), await freePort()];
    const settings = [`ListenAddress 127.0.0.1:${port}`, `HostKey ${hostKey}`, `AuthorizedKeysFile ${key}.pub`];
    const dir = tempDir({
      sshd: [...settings, "StrictModes no", "PidFile none", "PasswordAuthentication no"].join("\n"),
      known: `[127.0.0.1]:${port} ${readFileSync(`${hostKey}.pub`)}`,
    });
    // Started by root, sshd needs this folder, which its service would make.
    if (userInfo().uid === 0) mkdirSync("/run/sshd", { recursive: true });
    const sshd = spawn("/usr/sbin/sshd", ["-D", "-e", "-f", join(dir, "sshd")]);
    onTestFinished(() => void sshd.kill());
    let said = "";
    sshd.stderr.on("data", (chunk) => (said += chunk));
    await expect.poll(() => said).toContain("listening");
    const use = (identity, known = join(dir, "known")) =>
      setEnv({ GIT_SSH_COMMAND: `ssh -F none -i ${identity} -o IdentitiesOnly=yes -o UserKnownHostsFile=${known}` });
    const url = `ssh://${userInfo().username}@127.0.0.1:${port}${repo.dir}`;
    return { repo, key, use, fetch: async () => (await follow(url)).source.fetch() };
  }

  test("a deploy key works, and a wrong key or an unknown host fails with no prompt", async () => {
    const { repo, key, use, fetch } = await privateSsh();
    use(key);
    expect(await fetch()).toBe(repo.head());
    use(makeKey());
    await expect(fetch()).rejects.toThrow("Permission denied");
    use(key, "/dev/null");
    await expect(fetch()).rejects.toThrow("Host key verification failed");
  });
});

describe.each(["http", "ssh", "git"])("a %s remote that accepts and never answers", (scheme) => {
  async function silent() {
    const server = createServer((socket) => socket.on("error", () => {}).resume());
    const place = await serve(server);
    const name = `silent-${place.split(":")[1]}`;
    const processes = () =>
      execFileSync("ps", ["-eww", "-o", "args"], { encoding: "utf8" })
        .split("\n")
        .filter((line) => line.includes(name));
    const connections = () => new Promise((resolve) => server.getConnections((_error, count) => resolve(count)));
    const gone = () => expect.poll(async () => [await connections(), processes()]).toEqual([0, []]);
    return { url: `${scheme}://${place}/${name}`, connected: once(server, "connection"), gone };
  }

  test("is given up on, and leaves no process", async () => {
    const { url, gone } = await silent();
    await expect((await follow(url, { stallAfter: 1000 })).source.fetch()).rejects.toThrow("no answer for 1s");
    await gone();
  });

  test("does not hold up closing", async () => {
    const { url, connected, gone } = await silent();
    const { source } = await follow(url, { stallAfter: 600_000 });
    const failed = expect(source.fetch()).rejects.toThrow("stopping");
    await connected;
    await source.close();
    await failed;
    await gone();
  });

  test("leaves no process when the agent is killed", async () => {
    const { url, connected, gone } = await silent();
    const module = new URL("../../dist/source/git-source.js", import.meta.url);
    const options = JSON.stringify({ repo: url, path: ".", stateDir: tempDir() });
    const code = `import("${module}").then((m) => m.openGitSource(${options})).then((source) => source.fetch())`;
    const agent = spawn(process.execPath, ["-e", code]);
    await connected;
    agent.kill("SIGKILL");
    await gone();
  });
});
