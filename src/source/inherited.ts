// What rota.yaml gives one task, so that a commit to that file counts only for the tasks that it changes.
import { isDeepStrictEqual } from "node:util";
import { parseDocument } from "yaml";
import { merge } from "../config/options.js";
import { isTooDense } from "../config/parse.js";
import type { Git } from "./git.js";
import { readObjects } from "./git-tree.js";

interface Typed {
  defaults?: Typed;
  environments?: Record<string, Typed>;
  calendars?: Record<string, unknown>;
  phases?: unknown;
  except?: string | string[];
  steps?: unknown;
}

/** One change to a file, as blob ids: one for each parent of the commit, and the result. */
interface Sides {
  before: (string | undefined)[];
  after?: string;
}

/** History also holds files that were never valid. What is no map there gives nothing. */
const mapOr = (value: unknown): Typed => (typeof value === "object" && value) || {};

function read(text: string): Typed {
  try {
    return mapOr(!isTooDense(text) && parseDocument(text, { schema: "failsafe", merge: true }).toJS());
  } catch {
    return {};
  }
}

function inherit(settings: Typed, own: Typed, environment = ""): unknown {
  const { defaults, calendars, phases } = merge(settings, mapOr(settings.environments?.[environment]));
  const task = merge(mapOr(defaults), own);
  return [task, [task.except ?? []].flat().map((name) => calendars?.[name]), task.steps && phases];
}

/** Returns a test of whether one of these edits of rota.yaml changes a task that is defined by a given text. */
export async function inheritanceTest(git: Git, edits: Sides[], environment: string | undefined) {
  const ids = [...new Set(edits.flatMap(({ before, after }) => [...before, after]))].filter((id) => id !== undefined);
  const blobs = await readObjects(git, ids);
  const versions = new Map<string | undefined, Buffer | undefined>(ids.map((id, index) => [id, blobs[index]]));
  return (edit: Sides, definition: string): boolean => {
    if (!edits.includes(edit)) return false;
    const own = read(definition);
    const under = (id?: string) => inherit(read(new TextDecoder().decode(versions.get(id))), own, environment);
    const result = under(edit.after);
    return edit.before.every((id) => !isDeepStrictEqual(under(id), result));
  };
}
