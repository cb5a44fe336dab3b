import { open, rename, writeFile } from "node:fs/promises";
import { dirname } from "node:path";

/** Replaces a file, for its owner only, so that a crash or power cut leaves the old content or the new. */
export async function writeDurably(path: string, content: string | Uint8Array): Promise<void> {
  await writeFile(`${path}.tmp`, content, { mode: 0o600, flush: true });
  await rename(`${path}.tmp`, path);
  const folder = await open(dirname(path));
  await folder.sync().finally(() => folder.close());
}
