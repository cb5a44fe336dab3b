// The scripts and commands of the repository that tasks name.
import type { FileUse } from "./actions.js";
import { blobId, hashOf } from "./hash.js";
import type { Task } from "./model.js";
import { type Finding, suggest } from "./report.js";
import type { Draft } from "./task.js";
import type { Tree } from "./tree.js";

export interface Exports {
  names: string[];
  /** It may export more than can be told without running it. */
  open: boolean;
}

type UsedFile = { id: string; executable?: boolean; exports?: Exports } | "missing" | "outside";

const COMMENTS = /^[ \t]*(\/\/.*|\/\*[\s\S]*?(\*\/|(?![\s\S])))/gm;
const COMMON_JS =
  /\bmodule\.exports\s*(=(?!=)|\.|\[)|(?<![.\w])exports(\.\w+|\[[^\]\n]{1,100}\])\s*=(?!=)|\(exports,|^export\s*=/m;

async function exportsOf(source: string): Promise<Exports> {
  const { init, parse } = await import("es-module-lexer");
  await init();
  try {
    const found = parse(source)[1].filter(({ typeOnly }) => !typeOnly);
    const names = found.flatMap((entry) => (entry.type === "reexport-all" ? [] : [entry.name]));
    const open = found.length > 0 ? names.length < found.length : COMMON_JS.test(source.replace(COMMENTS, ""));
    return { names, open };
  } catch {
    // The lexer knows less syntax than the loader of scripts, which reports real errors when the task runs.
    return { names: [], open: true };
  }
}

/** Looks each file up once in a load. */
export class UsedFiles {
  readonly #found = new Map<string, UsedFile>();
  /** By blob id. */
  readonly exports = new Map<string, Exports>();

  constructor(
    private readonly tree: Tree,
    private readonly known: Map<string, Exports> | undefined,
  ) {}

  async #look({ path, script }: FileUse): Promise<UsedFile> {
    const file = path.startsWith("/") ? { path, size: 0, outside: true } : await this.tree.find(path);
    if (!file || file.outside) return file ? "outside" : "missing";
    let bytes: Uint8Array | undefined;
    const read = async () => (bytes ??= (await this.tree.read([file]))[0] as Uint8Array);
    // Ids of a SHA-256 repository would differ from those computed for its working tree.
    const id = file.id?.length === 40 ? file.id : blobId(await read());
    if (!script) return { id, executable: file.executable };
    const exports = this.known?.get(id) ?? (await exportsOf(new TextDecoder().decode(await read())));
    this.exports.set(id, exports);
    return { id, exports };
  }

  /** Checks the files that a draft names, and returns their blob ids. */
  async check({ uses }: Draft, prepared: boolean, findings: Finding[]): Promise<Task["files"]> {
    const ids: [string, string][] = [];
    for (const use of uses) {
      const key = `${use.script ? "script" : "run"} ${use.path}`;
      const file = this.#found.get(key) ?? (await this.#look(use));
      this.#found.set(key, file);
      if (typeof file !== "string") ids.push([use.path, file.id]);
      checkUse(use, file, prepared, findings);
    }
    return Object.fromEntries(ids);
  }
}

/** Completes a checked draft. `previous` is returned if its files are as they were. */
export function finish({ task, notify, uses }: Draft, files: Task["files"], previous: Task | undefined): Task {
  if (previous && JSON.stringify(previous.files) === JSON.stringify(files)) return previous;
  // Every check writes to the draft's script actions, and a revision in use must not change.
  const finished = {
    ...task,
    files,
    steps: uses.some(({ script }) => script) ? structuredClone(task.steps) : task.steps,
  };
  finished.hash = hashOf(finished, notify);
  return finished;
}

function checkUse(
  { path, script, report: place }: FileUse,
  file: UsedFile,
  prepared: boolean,
  findings: Finding[],
): void {
  const report = place.into(findings);
  if (!script) {
    // `prepare` may yet make the file, or change its mode.
    if (prepared || file === "outside") return;
    if (file === "missing")
      report.warn(`${path} is not in the repository: paths start at the folder that holds tasks.d`);
    else if (file.executable === false) report.warn(`${path} is not executable: chmod +x it, and commit that`);
  } else if (file === "missing") {
    report.at("file").error(`the script ${path} does not exist: paths start at the folder that holds tasks.d`);
  } else if (file === "outside") {
    report.at("file").error(`the script ${path} is outside the repository: move it in, or start it with run`);
  } else if (file.exports) {
    const { names, open } = file.exports;
    const wanted = script.export ?? "default";
    script.plain = !open && names.length === 0;
    if (open || names.includes(wanted) || (script.plain && !script.export)) return;
    const hint =
      suggest(wanted, names) ?? (script.plain ? "it exports nothing" : `set export to one of ${names.join(", ")}`);
    report.at("export").error(`${path} has no export "${wanted}": ${hint}`);
  }
}
