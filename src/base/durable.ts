import { open, rename, writeFile } from "node:fs/promises";
import { dirname } from "node:path";

/** Replaces a file, for its owner only, so that a crash or power cut leaves the old content or the new. */
export async function writeDurably(path: string, content: string | Uint8Array): Promise<void> {
  await writeFile(`${path}.tmp`, content, { mode: 0o600, flush: true });
  await rename(`${path}.tmp`, path);
  await syncFolder(dirname(path));
}

/** Makes the files that were added to a folder, or removed from it, outlast a power cut. */
export async function syncFolder(dir: string): Promise<void> {
  const folder = await open(dir);
  await folder.sync().finally(() => folder.close());
}
