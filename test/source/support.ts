import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { openGitSource } from "../../src/source/git-source.js";
import { tempDir } from "../support/files.js";

export const TASK = { "tasks.d/a.yaml": "run: echo a\n" };

export const makeLog = () => ({ info: vi.fn(), warn: vi.fn(), error: vi.fn() });

/** A source on a state folder of its own, unless one is given. */
export async function follow(repo, { stateDir = tempDir(), ...options } = {}) {
  const log = makeLog();
  const source = await openGitSource({ repo, path: ".", stateDir, log, ...options });
  onTestFinished(() => source.close());
  return { source, stateDir, log, clone: join(stateDir, "git", "clone") };
}

export function setEnv(env) {
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

/** Gives the user these git settings for one test. */
export function setGitConfig(text) {
  setEnv({ GIT_CONFIG_GLOBAL: join(tempDir({ gitconfig: text }), "gitconfig") });
}

/** Makes an SSH key and returns the path of its private half. */
export function makeKey() {
  const key = join(tempDir(), "key");
  execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-C", "", "-f", key]);
  return key;
}
