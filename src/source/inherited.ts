// What rota.yaml gives one task, so that a commit to that file counts only for the tasks that it changes.
import { setImmediate as breathe } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { parseDocument } from "yaml";
import { Memo } from "../base/memo.js";
import { merge, type Options } from "../config/options.js";
import { isTooDense } from "../config/parse.js";
import { forService } from "../config/task.js";
import type { Git } from "./git.js";
import { eachObject } from "./git-tree.js";

/** Settings or a task, unchecked, with every value as text. */
interface Typed {
  defaults?: Typed;
  environments?: Record<string, Typed>;
  calendars?: Record<string, unknown>;
  phases?: string[];
  except?: string[];
  service?: string;
  steps?: { phase?: string }[];
}

/** One change to a file, as blob ids: one for each parent of the commit, and the result. */
interface Sides {
  before: (string | undefined)[];
  after?: string;
}

// History also holds files that were never valid.
const mapOr = (value: unknown): Typed => (typeof value === "object" && value) || {};
const listOf = <Item>(value: Item[] | undefined): Item[] => [value ?? []].flat();

function read(text: string): Typed {
  const options = { schema: "failsafe", merge: true, uniqueKeys: false } as const;
  try {
    return mapOr(!isTooDense(text) && parseDocument(text, options).toJS());
  } catch {
    return {};
  }
}

function inherit({ defaults, calendars, phases }: Typed, own: Typed): unknown {
  const all = mapOr(defaults);
  const task = merge(
    /^true$/i.test(`${own.service ?? all.service}`) ? (forService(all as Options) as Typed) : all,
    own,
  );
  const named = listOf(task.steps).map((step) => step?.phase);
  const dates = listOf(task.except).map((name) => calendars?.[name]);
  return [task, dates, listOf(phases).filter((phase) => named.includes(phase))];
}

/** The versions of rota.yaml, as one environment sees them. */
export class Inheritance {
  private readonly versions = new Map<string | undefined, Typed>();
  private readonly tasks = new Memo<string, Typed>(10);

  constructor(
    private readonly git: Git,
    private readonly environment = "",
  ) {}

  async load(edits: Sides[]): Promise<void> {
    const ids = new Set(edits.flatMap(({ before, after }) => [...before, after]));
    const missing = [...ids].filter((id) => id !== undefined).filter((id) => !this.versions.has(id));
    for await (const [index, text] of eachObject(this.git, missing)) {
      const settings = read(text);
      const { defaults, calendars, phases } = merge(settings, mapOr(settings.environments?.[this.environment]));
      this.versions.set(missing[index], { defaults, calendars, phases });
      await breathe();
    }
  }

  /** Whether an edit that was loaded changes the task that this text defines. */
  changes({ before, after }: Sides, definition: string): boolean {
    const own = this.tasks.get(definition, () => read(definition));
    const under = (id: string | undefined) => inherit(this.versions.get(id) ?? {}, own);
    return before.every((id) => !isDeepStrictEqual(under(id), under(after)));
  }
}
