// Turns a task's file or inline code into a function, inside a worker.
import Module, { createRequire } from "node:module";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import type { Jiti } from "jiti";
import type { InlineAction, ScriptAction } from "../config/model.js";
import { isTypeScript } from "./protocol.js";

export type TaskFunction = (ctx: object) => unknown;
type Exports = Record<string, unknown> & { default?: Exports };

const require = createRequire(import.meta.url);
let jiti: Jiti | undefined;

/** It is loaded only by workers that meet TypeScript. */
export function typescriptLoader(cache: string | undefined): Jiti {
  jiti ??= (require("jiti") as typeof import("jiti")).createJiti(import.meta.url, { fsCache: cache ?? false });
  return jiti;
}

export async function loadFunction(
  action: ScriptAction | InlineAction,
  dir: string,
  cache: string | undefined,
): Promise<TaskFunction> {
  if (action.kind === "inline") return compileInline(action.code, join(dir, "inline"));
  const path = resolve(dir, action.file);
  const exports: Exports = await (isTypeScript(path)
    ? typescriptLoader(cache).import(path)
    : import(pathToFileURL(path).href));
  const name = action.export ?? "default";
  // What a CommonJS module exports arrives under `default`.
  const found = [exports[name], exports.default?.[name], name === "default" && exports].find(
    (value) => typeof value === "function",
  );
  if (!found) throw new Error(`${action.file} exports no function named "${name}"`);
  return found as TaskFunction;
}

/** As a module of the repository, so that `import()` and `require` find its files and packages. */
function compileInline(code: string, path: string): TaskFunction {
  const module = new Module(path) as Module & { _compile(source: string, path: string, format: string): void };
  module.filename = path;
  module.paths = createRequire(path).resolve.paths("any") ?? [];
  module._compile(`module.exports = async function (ctx) { "use strict"; ${code}\n}`, path, "commonjs");
  return module.exports;
}
