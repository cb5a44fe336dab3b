import { posix } from "node:path";
import { messageOf } from "../base/errors.js";
import type { Json } from "../base/json.js";
import { checkTemplates } from "./check-expression.js";
import { DEFAULT_SHELL } from "./defaults.js";
import type { Action, HttpAction, InlineAction, RunAction, ScriptAction } from "./model.js";
import { checkMail, checkUrl, type Declared, type Options } from "./options.js";
import type { Report } from "./report.js";
import type { TaskFile } from "./task.generated.js";
import { parseSize } from "./units.js";

export const ACTIONS = ["run", "script", "inline", "http", "mail"] as const;
type Typed = Pick<TaskFile, (typeof ACTIONS)[number]>;

/** A file of the repository that an action names. */
export interface FileUse {
  path: string;
  /** Missing for a command. */
  script?: ScriptAction;
  report: Report;
}

export interface Surroundings {
  declared: Declared;
  options: Pick<Options, "shell" | "okExitCodes" | "cwd">;
  /** The steps whose results expressions may read. */
  steps: string[];
  uses: FileUse[];
}

export function readRun(command: string | string[], options: Surroundings["options"], report: Report): RunAction {
  if (/\$\{\{/.test(`${command}`)) {
    report.error("${{ }} is not allowed in a command, where outside text could run as code: set a variable under env");
  }
  if (Array.isArray(command) && /^(-|$)|^\S+ -|^[^/\s]+\s/.test(`${command[0]}`)) {
    report.error(
      "YAML reads this as a list, whose first entry must be a program alone: put a shell line in quotes, or several under run: |",
    );
  }
  return { kind: "run", command, shell: options.shell ?? DEFAULT_SHELL, okExitCodes: options.okExitCodes ?? [0] };
}

/** The file that a command starts with, if it is given by a relative path. Installed packages are not in git. */
function programOf(command: string | string[], cwd = "."): string | undefined {
  const word = Array.isArray(command)
    ? command[0]
    : /^\s*(["']?)([^\s"'$`;&|<>()*?=~#\\]+)\1(?:[\s;&|<>]|$)/.exec(command)?.[2];
  if (!word?.includes("/") || word.startsWith("/") || cwd.startsWith("/")) return undefined;
  const path = posix.join(cwd, word);
  return path.includes("node_modules/") ? undefined : path;
}

/** `with` and `body` are the user's own data, so `{ secret: NAME }` in them is passed on as it is. */
function warnOfSecrets(data: unknown, place: "env" | "headers", report: Report): void {
  if (typeof data !== "object" || !data) return;
  if (Object.keys(data).join() === "secret") report.warn(`a secret is not looked up here: put it under ${place}`);
  for (const [key, item] of Object.entries(data)) {
    warnOfSecrets(item, place, report.at(Array.isArray(data) ? Number(key) : key));
  }
}

function checkWith(data: unknown, steps: string[], report: Report): void {
  checkTemplates(data, steps, report);
  warnOfSecrets(data, "env", report);
}

function readScript(script: NonNullable<Typed["script"]>, around: Surroundings, report: Report): ScriptAction {
  const typed: Exclude<typeof script, string> = typeof script === "string" ? { file: script } : script;
  checkWith(typed.with, around.steps, report.at("with"));
  const memory = report.parse("memory", typed.memory, parseSize);
  if (memory !== undefined && memory < 16 * 2 ** 20) report.at("memory").error("memory must be 16MB or more");
  const action: ScriptAction = {
    kind: "script",
    file: posix.normalize(typed.file),
    export: typed.export,
    plain: false,
    with: typed.with as Json,
    isolate: typed.isolate === true || memory !== undefined,
    memory,
  };
  if (!/\.[cm]?[jt]s$/.test(action.file))
    report.at("file").error("a script is a JavaScript or TypeScript file: start other programs with run");
  else around.uses.push({ path: action.file, script: action, report });
  return action;
}

const AsyncFunction = (async () => {}).constructor;

function readInline(inline: NonNullable<Typed["inline"]>, steps: string[], report: Report): InlineAction {
  const typed: Exclude<typeof inline, string> = typeof inline === "string" ? { code: inline } : inline;
  checkWith(typed.with, steps, report.at("with"));
  try {
    // This compiles the code and does not call it.
    AsyncFunction("ctx", typed.code);
  } catch (error) {
    report.at("code").error(`the inline code is not valid JavaScript: ${messageOf(error)}`);
  }
  return { kind: "inline", code: typed.code, with: typed.with as Json };
}

function readHttp(http: NonNullable<Typed["http"]>, steps: string[], report: Report): HttpAction {
  const typed: Exclude<typeof http, string> = typeof http === "string" ? { url: http } : http;
  const { url, headers = {}, expect = [], method = typed.body === undefined ? "GET" : "POST" } = typed;
  checkTemplates(http, steps, report);
  warnOfSecrets(typed.body, "headers", report.at("body"));
  if (typeof url === "string" && !/^(https?:\/\/.*)?\$\{\{/i.test(url)) checkUrl(url, report.at("url"));
  if (typed.body !== undefined && (method === "GET" || method === "HEAD")) {
    report.at("method").error(`a ${method} request has no body: use POST, or remove body`);
  }
  return { kind: "http", url, method, headers, body: typed.body as Json, expect };
}

/** The one action among these keys. Undefined if there is none. */
export function readAction(typed: Typed, around: Surroundings, report: Report): Action | undefined {
  const [first, second] = ACTIONS.filter((key) => typed[key] !== undefined);
  if (second)
    report.at(second).error(`${first} and ${second} are two actions: keep one, or make them steps`, { onKey: true });
  if (typed.run) {
    const path = programOf(typed.run, around.options.cwd);
    if (path) around.uses.push({ path, report: report.at("run") });
    return readRun(typed.run, around.options, report.at("run"));
  }
  if (typed.script) return readScript(typed.script, around, report.at("script"));
  if (typed.inline) return readInline(typed.inline, around.steps, report.at("inline"));
  if (typed.http) return readHttp(typed.http, around.steps, report.at("http"));
  if (!typed.mail) return undefined;
  const { to, cc = [], subject, text, html } = typed.mail;
  checkMail(to, around.declared, report.at("mail"));
  checkTemplates(typed.mail, around.steps, report.at("mail"));
  const wrong = [...to, ...cc].find((address) => !/@|\$\{\{/.test(address));
  if (wrong) report.at("mail").error(`"${wrong}" is no address: write one such as ops@example.com`);
  return { kind: "mail", to, cc, subject, text, html };
}
