import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { parse } from "yaml";
import { rota } from "../support/cli.js";
import { tempDir } from "../support/files.js";

/** Imports through the built command, and checks that whatever it wrote is valid. */
export async function importing(format, input, { args = [], files = {}, env = {}, dir = tempDir(files) } = {}) {
  const home = tempDir();
  const options = { cwd: dir, env: { HOME: home, ...env } };
  const result = await rota(["import", format, ...args], { ...options, input });
  const folder = join(dir, "tasks.d");
  const names = existsSync(folder) ? readdirSync(folder) : [];
  const texts = Object.fromEntries(names.map((name) => [name.slice(0, -5), readFileSync(join(folder, name), "utf8")]));
  const tasks = Object.fromEntries(Object.entries(texts).map(([name, text]) => [name, parse(text)]));
  if (names.length > 0) expect(await rota(["validate"], options)).toMatchObject({ code: 0 });
  const cli = (...words) => rota(words, options);
  const next = async (name, from, count) =>
    JSON.parse((await cli("next", name, "--from", from, "--count", `${count}`, "--json")).stdout).map(({ at }) => at);
  return { ...result, dir, home, texts, tasks, cli, next };
}
