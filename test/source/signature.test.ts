import { execFileSync } from "node:child_process";
import { readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { tempDir } from "../support/files.js";
import { makeRepo } from "../support/repo.js";
import { follow, makeKey, setEnv, setGitConfig, TASK } from "./support.js";

const listOf = (key) =>
  join(tempDir({ signers: `# ops\nauthor@example.com ${readFileSync(`${key}.pub`)}` }), "signers");

async function signing() {
  const [repo, key] = [makeRepo(TASK), makeKey()];
  const allowedSigners = listOf(key);
  const { source } = await follow(repo.dir, { allowedSigners });
  const sign = (by) => repo.git("-c", "gpg.format=ssh", "commit", "--allow-empty", `-S${by}`, "-m", "Signed");
  /** Replaces the head with an edited copy of itself. */
  const rewrite = (from, to) => {
    const file = join(tempDir({ commit: `${repo.git("cat-file", "commit", "HEAD").replace(from, to)}\n` }), "commit");
    repo.git("update-ref", "HEAD", repo.git("hash-object", "-w", "-t", "commit", file));
  };
  return { repo, key, allowedSigners, sign, rewrite, verdict: async () => source.distrust(await source.fetch()) };
}

test("only a head signed by a listed key passes, whatever the user's git trusts", async () => {
  const { repo, key, sign, verdict } = await signing();
  const stranger = makeKey();
  setGitConfig(`[gpg "ssh"]\nallowedSignersFile = ${listOf(stranger)}\n`);
  expect(await verdict()).toBe("The commit is not signed.");
  sign(stranger);
  expect(await verdict()).toMatch(/signed by SHA256:\S+, which .* does not allow/);
  sign(key);
  expect(await verdict()).toBeUndefined();
  repo.commit({}, "Unsigned\n\ngpgsig -----BEGIN SSH SIGNATURE-----");
  expect(await verdict()).toBe("The commit is not signed.");
});

test("a commit changed after signing, or with a broken signature, does not pass", async () => {
  const { key, sign, rewrite, verdict } = await signing();
  sign(key);
  rewrite("Signed", "Edited");
  expect(await verdict()).toMatch("does not match");
  sign(key);
  rewrite("U1NIU0lH", "!");
  expect(await verdict()).toMatch("does not match");
});

test("a GPG signature does not pass, though the user's keyring trusts it", async () => {
  const { repo, verdict } = await signing();
  setEnv({ GNUPGHOME: tempDir() });
  try {
    const args = ["--batch", "--passphrase", "", "--quick-generate-key", "author@example.com", "ed25519"];
    execFileSync("gpg", args, { stdio: "pipe" });
    repo.git("commit", "--allow-empty", "-Sauthor@example.com", "-m", "Signed");
    expect(repo.git("log", "-1", "--format=%G?")).toBe("G");
    expect(await verdict()).toMatch("not one by an SSH key");
  } finally {
    execFileSync("gpgconf", ["--kill", "gpg-agent"]);
  }
});

test("the list is read each time, and a missing list is no verdict", async () => {
  const { key, allowedSigners, sign, verdict } = await signing();
  sign(key);
  writeFileSync(allowedSigners, readFileSync(allowedSigners, "utf8").replaceAll("\n", "\r\n"));
  expect(await verdict()).toBeUndefined();
  writeFileSync(allowedSigners, "");
  expect(await verdict()).toMatch("does not allow");
  rmSync(allowedSigners);
  await expect(verdict()).rejects.toThrow("Cannot read --allowed-signers");
});

test("a node without ssh-keygen gives no verdict", async () => {
  const { repo, key, allowedSigners, sign } = await signing();
  sign(key);
  const bin = tempDir();
  for (const name of ["git", "bash"]) symlinkSync(execFileSync("which", [name]).toString().trim(), join(bin, name));
  setEnv({ PATH: bin });
  const { source } = await follow(repo.dir, { allowedSigners });
  await expect(source.distrust(await source.fetch())).rejects.toThrow("ssh-keygen");
});
