import { createHash } from "node:crypto";
import type { Task } from "./model.js";

function canonical(value: unknown): string {
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  if (Array.isArray(value)) return `[${value.map(canonical)}]`;
  let text = "";
  for (const key of Object.keys(value).sort()) {
    const item = (value as Record<string, unknown>)[key];
    if (item !== undefined) text += `${text && ","}${JSON.stringify(key)}:${canonical(item)}`;
  }
  return `{${text}}`;
}

/**
 * Nodes on different releases compare these, and a change fires `deploy` and restarts services. So a key that is added
 * to Task must stay undefined in tasks that do not use it.
 */
export function hashOf(task: Omit<Task, "notify"> & { notify?: object }): string {
  const meaning = canonical({ ...task, file: undefined, line: undefined, hash: undefined });
  return createHash("sha256").update(meaning).digest("hex").slice(0, 32);
}

/** The id that git gives this content. */
export function blobId(bytes: Uint8Array): string {
  return createHash("sha1").update(`blob ${bytes.length}\0`).update(bytes).digest("hex");
}
