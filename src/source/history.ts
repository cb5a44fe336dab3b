import { posix } from "node:path";
import { parseDocument } from "yaml";
import { isTooDense } from "../config/parse.js";
import { SETTINGS_FILE } from "../config/settings.js";
import { fields, type Git } from "./git.js";
import { eachObject } from "./git-tree.js";
import { Inheritance } from "./inherited.js";
import type { Change, CommitInfo, TaskFiles } from "./model.js";

/** One file in one commit. `before` has a blob for each parent, and a side where the file is absent has none. */
interface Edit {
  path: string;
  /** Differs from `path` for a rename. */
  from: string;
  before: (string | undefined)[];
  after?: string;
}

interface Logged {
  info: CommitInfo;
  /** It has no parent. */
  root: boolean;
  edits: Edit[];
}

const LOG = ["log", "-z", "--format=%H%x00%aN%x00%aE%x00%ct%x00%s%x00%P", "--no-show-signature", "--encoding=UTF-8"];
const EDITS = ["--raw", "-c", "--root", "--no-abbrev", "--no-relative"];

/** Questions to the history of a repository whose tasks.d is in `base`. */
export class History {
  constructor(
    private readonly git: Git,
    private readonly base: string,
  ) {}

  async describe(commit: string): Promise<CommitInfo | undefined> {
    return (await this.log(["-1", commit], []))[0]?.info;
  }

  async changes(commit: string, task?: TaskFiles, limit = 100): Promise<Change[]> {
    const found = task
      ? await this.ofTask(commit, task, limit)
      : await this.edited(commit, this.fromTop(["tasks.d", SETTINGS_FILE]), limit);
    const base = this.base && `${this.base}/`;
    const relative = (path: string) =>
      path.startsWith(base) ? path.slice(base.length) : posix.relative(`/${base}`, `/${path}`);
    return found.map(({ info, edits }) => ({ ...info, paths: edits.map(({ path }) => relative(path)) }));
  }

  private async ofTask(commit: string, task: TaskFiles, limit: number): Promise<Logged[]> {
    const scripts = this.fromTop(Object.keys(task.files ?? {}));
    const homes = task.file ? this.fromTop([task.file]) : await this.formerHomes(commit, task.name);
    if (homes.length === 0) return [];
    // Each file that has held the task, with the name that it had there.
    const names = new Map(homes.map((path) => [path, task.name]));
    const texts = new Definitions(this.git);
    const traced = new Set<string>();
    const settings = this.fromTop([SETTINGS_FILE]);
    const inheritance = new Inheritance(this.git, task.environment);
    const ownOf = (edits: Edit[]) => edits.filter((edit) => texts.differ(edit, names.get(edit.path)));
    const textOf = (own: Edit[], side: (edit: Edit) => string | undefined) =>
      own.map((edit) => texts.get(side(edit), edit.path, names.get(edit.path))).find(Boolean);
    // Commits to its neighbours are dropped, so a page of the log may not be enough.
    let page = limit + 20;
    search: for (;;) {
      const logged = await this.edited(commit, [...names.keys(), ...scripts, ...settings], page);
      const found: Logged[] = [];
      const all = logged.flatMap(({ edits }) => edits);
      await texts.load(all.flatMap((edit) => sides(edit, names.get(edit.path))));
      const ofSettings = new Set(all.filter(({ path }) => settings.includes(path)));
      const latest = logged.map(({ edits }) => ownOf(edits)).find((own) => own.length > 0);
      // What the task inherits cannot be told until a page reaches back to its definition.
      if (!latest && ofSettings.size > 0 && logged.length === page) {
        page *= 8;
        continue;
      }
      await inheritance.load([...ofSettings]);
      /** The task as the commit in hand left it. */
      let text = latest && textOf(latest, ({ after }) => after);
      const passesOn = (edit: Edit) => ofSettings.has(edit) && text !== undefined && inheritance.changes(edit, text);
      for (const { info, root, edits } of logged) {
        const own = ownOf(edits);
        const arrival = own.find((edit) => edit.before.every((id) => !texts.get(id, edit.path, names.get(edit.path))));
        if (arrival && !root && !traced.has(info.commit)) {
          traced.add(info.commit);
          const earlier = await this.cameFrom(info.commit, arrival.path, names.get(arrival.path) ?? task.name, texts);
          if (earlier && !names.has(earlier.path)) {
            names.set(earlier.path, earlier.name);
            continue search;
          }
        }
        const touched = edits.filter((edit) => own.includes(edit) || scripts.includes(edit.path) || passesOn(edit));
        if (own.length > 0) text = textOf(own, ({ before }) => before[0]);
        if (touched.length > 0) found.push({ info, root, edits: touched });
        if (found.length >= limit) return found;
      }
      if (logged.length < page) return found;
      page *= 8;
    }
  }

  /** Where a task was before a commit put it in `path`: under its name in another file, or in a file since renamed. */
  private async cameFrom(commit: string, path: string, name: string, texts: Definitions) {
    const [logged] = await this.log([...EDITS, "--find-renames", "--no-walk", commit], this.fromTop(["tasks.d"]));
    const edits = (logged?.edits ?? []).filter((edit) => edit.from !== path && edit.before[0] && isYaml(edit.from));
    await texts.load(edits.map((edit) => [edit.before[0], edit.from, name]));
    const moved = edits.find((edit) => texts.get(edit.before[0], edit.from, name));
    if (moved) return { path: moved.from, name };
    const renamed = name === stem(path) && edits.find((edit) => edit.path === path);
    return renamed ? { path: renamed.from, name: stem(renamed.from) } : undefined;
  }

  /** The files that may last have held a task that is gone. */
  private async formerHomes(commit: string, name: string): Promise<string[]> {
    const search = (how: string) =>
      this.log([...EDITS, "--no-renames", how, commit], this.fromTop(["tasks.d"])).then((logged) =>
        logged.flatMap(({ edits }) => edits.map(({ path }) => path)).filter(isYaml),
      );
    const literal = name.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
    const [deleted, naming] = await Promise.all([search("--diff-filter=D"), search(`-Gname["']?: *["']?${literal}`)]);
    return [...new Set([...deleted.filter((path) => stem(path) === name), ...naming])].slice(0, 100);
  }

  private edited(commit: string, paths: string[], limit: number): Promise<Logged[]> {
    return this.log([...EDITS, "--no-renames", `--max-count=${Math.min(limit, 2 ** 30)}`, commit], paths);
  }

  private fromTop(paths: string[]): string[] {
    return paths.map((path) => posix.join(this.base, path)).filter((path) => !/^(\.\.)?\//.test(path));
  }

  private async log(args: string[], paths: string[]): Promise<Logged[]> {
    // Git ignores a commit graph's filters of changed paths when a path has `top`, so it is left out where it can be.
    const specs = paths.map((path) => `:(${this.base && "top,"}literal)${path}`);
    return parseLog(fields(await this.git([...LOG, ...args, "--", ...specs], { config: [["log.follow", "false"]] })));
  }
}

function parseLog(parts: string[]): Logged[] {
  const logged: Logged[] = [];
  let at = 0;
  const next = () => parts[at++] ?? "";
  const blob = (id = "") => (/^0*$/.test(id) ? undefined : id);
  while (at < parts.length) {
    const part = next().trim();
    if (part.startsWith(":")) {
      // A colon for each parent, then a mode and a blob for each parent and for the result, then the status.
      const parents = part.lastIndexOf(":") + 1;
      const words = part.split(" ");
      const from = next();
      const path = parents === 1 && words[4]?.startsWith("R") ? next() : from;
      const before = words.slice(parents + 1, 2 * parents + 1).map(blob);
      logged.at(-1)?.edits.push({ path, from, before, after: blob(words[2 * parents + 1]) });
    } else if (part) {
      const info = { commit: part, author: next(), email: next(), at: Number(next()) * 1000, subject: next() };
      logged.push({ info, root: next() === "", edits: [] });
    }
  }
  return logged;
}

type Wanted = [blob: string | undefined, path: string, name: string];

function sides({ path, before, after }: Edit, name?: string): Wanted[] {
  return name === undefined ? [] : [...before, after].map((id) => [id, path, name]);
}

/** The YAML document of one task in each version of a file. */
class Definitions {
  private readonly texts = new Map<string, string | undefined>();

  constructor(private readonly git: Git) {}

  async load(wanted: Wanted[]): Promise<void> {
    const fresh = new Map(wanted.filter(([id]) => id).map((one) => [one.join("\0"), one]));
    const missing = [...fresh].filter(([key]) => !this.texts.has(key));
    const ids = missing.map(([, [id]]) => String(id));
    for await (const [index, text] of eachObject(this.git, ids)) {
      const [key, [, path, name]] = missing[index] as [string, Wanted];
      this.texts.set(key, definition(text, path, name));
    }
  }

  get(blob: string | undefined, path: string, name?: string): string | undefined {
    return this.texts.get([blob, path, name].join("\0"));
  }

  /** A merge counts only where it differs from every parent. */
  differ({ path, before, after }: Edit, name?: string): boolean {
    return before.every((id) => this.get(id, path, name) !== this.get(after, path, name));
  }
}

function definition(file: string, path: string, name: string): string | undefined {
  return file
    .split(/^---(?=\s|$)/m)
    .map((document) => document.trim())
    .find((document) => {
      // Parsing is the slow part, and most documents can be told without it.
      if (!/\bname\b/.test(document)) return name === stem(path) && /^\s*[^\s#%]/m.test(document);
      if (name !== stem(path) && !document.includes(name)) return false;
      const plain = /^name: +([\w.-]+) *\r?$/m.exec(document)?.[1];
      if (plain === undefined && isTooDense(document)) return false;
      return (
        (plain ?? parseDocument(document, { schema: "failsafe", uniqueKeys: false }).get("name") ?? stem(path)) === name
      );
    });
}

function stem(path: string): string {
  return posix.parse(path).name;
}

export function isYaml(path: string): boolean {
  return /\.ya?ml$/i.test(path);
}
