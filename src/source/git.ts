import { fileURLToPath } from "node:url";
import { GitPluginError, simpleGit } from "simple-git";
import { UserError } from "../base/errors.js";
import { formatDuration, MINUTE } from "../base/time.js";

export interface GitOptions {
  cwd?: string;
  env?: NodeJS.ProcessEnv;
  /** Passed in the environment, where other users cannot read it. */
  config?: [key: string, value: string][];
  input?: string | Buffer;
  /** Nothing that git starts outlives it or this process. Not with `input`. */
  guarded?: boolean;
  /** Give up when git has printed nothing for this long. */
  stallAfter?: number;
  failOnWarning?: boolean;
  signal?: AbortSignal;
}

/** Runs one git command and returns what it printed. */
export type Git = (args: string[], options?: GitOptions) => Promise<Buffer>;

/** Git ran to its end and reported a failure. */
export class GitFailure extends UserError {}

/** Git was ended after `stallAfter` with no output. */
export class GitStall extends UserError {}

const DEADLINE = 15 * MINUTE;
const GUARD = fileURLToPath(new URL("guard.sh", import.meta.url));

/** Git sets these for hooks. They would point every command at the hook's repository. */
const LOCATION = /^GIT_(DIR|COMMON_DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|PREFIX)$/;

/** The user's own settings, for reaching a remote or reading the user's repository. */
export function userEnv(): NodeJS.ProcessEnv {
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !LOCATION.test(name)));
}

/** None of the user's settings, so that every node reads, verifies and checks out a commit alike. */
export function sealedEnv(): NodeJS.ProcessEnv {
  const { PATH, TMPDIR } = process.env;
  return { PATH, TMPDIR, GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_NOSYSTEM: "1", GIT_ATTR_NOSYSTEM: "1" };
}

export function gitWith(defaults: GitOptions): Git {
  return (args, options = {}) => run(args, { ...defaults, ...options, env: { ...defaults.env, ...options.env } });
}

/** For reading the user's own repository, from a folder anywhere in its work tree. */
export function gitIn(dir: string, signal?: AbortSignal): Git {
  return gitWith({ cwd: dir, env: { ...userEnv(), GIT_OPTIONAL_LOCKS: "0" }, signal });
}

export function text(output: Buffer): string {
  return output.toString().trim();
}

/** The fields of `-z` output. */
export function fields(output: Buffer, encoding: BufferEncoding = "utf8"): string[] {
  return output.toString(encoding).split("\0").slice(0, -1);
}

async function run(args: string[], options: GitOptions): Promise<Buffer> {
  const { signal, stallAfter } = options;
  signal?.throwIfAborted();
  const env = environment(options);
  const stop = new AbortController();
  const abort = (): void => stop.abort();
  const deadline = setTimeout(abort, DEADLINE);
  signal?.addEventListener("abort", abort);
  let output = Buffer.alloc(0);
  let code = 0;
  let complaint = "";
  try {
    await simpleGit({
      baseDir: options.cwd ?? "/",
      binary: options.guarded ? ["bash", GUARD] : "git",
      abort: stop.signal,
      timeout: stallAfter ? { block: stallAfter } : undefined,
      // A busy event loop may not have read all the output by the time git exits.
      completion: { onClose: true, onExit: false },
      input: () => options.input,
      // The environment is the operator's and the settings are Rota's. Nothing in either comes from a repository.
      allowEnvironment: Object.keys(env),
      allowConfig: ["*"],
      unsafe: { allowUnsafeCustomBinary: true, allowUnsafeConfigEnvCount: true, allowAbbreviatedOptions: true },
      errors(error, result) {
        output = Buffer.concat(result.stdOut.splice(0));
        code = result.exitCode;
        complaint = withoutProgress(Buffer.concat(result.stdErr).toString());
        return error instanceof GitPluginError ? error : undefined;
      },
    })
      .env(env)
      .raw(args);
  } catch (error) {
    signal?.throwIfAborted();
    if (stop.signal.aborted) throw new UserError(`git ${args[0]} did not finish within ${formatDuration(DEADLINE)}`);
    if (stallAfter && error instanceof GitPluginError && error.plugin === "timeout") {
      throw new GitStall(`no answer for ${formatDuration(stallAfter)}`);
    }
    throw error;
  } finally {
    clearTimeout(deadline);
    signal?.removeEventListener("abort", abort);
  }
  if (code < 0) throw new UserError(`git could not be started: ${complaint.split("\n")[0]}`);
  if (code !== 0 || (options.failOnWarning && complaint)) {
    throw new GitFailure(complaint || `git ${args[0]} ended with code ${code}`);
  }
  return output;
}

function environment({ env = {}, config = [] }: GitOptions): Record<string, string> {
  const all: Record<string, string> = {};
  for (const [name, value] of Object.entries(env)) if (value !== undefined) all[name] = value;
  let count = Number(all.GIT_CONFIG_COUNT ?? 0);
  for (const [key, value] of config) {
    all[`GIT_CONFIG_KEY_${count}`] = key;
    all[`GIT_CONFIG_VALUE_${count}`] = value;
    all.GIT_CONFIG_COUNT = String(++count);
  }
  return { ...all, LC_ALL: "C" };
}

function withoutProgress(stderr: string): string {
  return stderr
    .split(/[\r\n]+/)
    .filter((line) => line.trim() && !/^(remote: )?(\w+ (objects|deltas): |Total \d)/.test(line))
    .slice(0, 8)
    .join("\n");
}
