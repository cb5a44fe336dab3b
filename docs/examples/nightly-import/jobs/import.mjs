import { existsSync } from "node:fs";
import { mkdir, readFile, rename, writeFile } from "node:fs/promises";
import { join } from "node:path";

const stored = (table) => join(process.env.STORE, `${table}.json`);
const saved = (ctx, table) => join(process.env.STORE, "before", `${ctx.runId}-${table}.json`);

async function rowsOf(table) {
  const text = await readFile(`data/${table}.csv`, "utf8");
  return text
    .trim()
    .split(/\r?\n/)
    .map((line) => line.split(","));
}

/** A reader sees the old file or the new one, never a part. */
async function writeWhole(path, content) {
  await writeFile(`${path}.new`, content);
  await rename(`${path}.new`, path);
}

async function replace(ctx, table, rows) {
  await mkdir(join(process.env.STORE, "before"), { recursive: true });
  await writeWhole(saved(ctx, table), existsSync(stored(table)) ? await readFile(stored(table)) : "[]");
  await writeWhole(stored(table), JSON.stringify(rows));
  return { count: rows.length };
}

export async function importUsers(ctx) {
  return replace(ctx, "users", await rowsOf("users"));
}

export async function importLinks(ctx) {
  const users = new Set(JSON.parse(await readFile(stored("users"), "utf8")).map(([id]) => id));
  const links = await rowsOf("links");
  for (const [index, [url, owner]] of links.entries()) {
    ctx.checkpoint(`row ${index + 1}`);
    if (!users.has(owner)) throw new Error(`${url} belongs to the unknown user ${owner}`);
  }
  return replace(ctx, "links", links);
}

/** Safe to call twice, and after a step that changed nothing. */
export async function restore(ctx) {
  const { table } = ctx.with;
  if (existsSync(saved(ctx, table))) await writeWhole(stored(table), await readFile(saved(ctx, table)));
}
