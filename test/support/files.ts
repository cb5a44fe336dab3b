import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished, vi } from "vitest";

/** Writes files by relative path. `null` removes one, and a text that starts with `#!` is executable. */
export function writeFiles(dir, files) {
  for (const [name, content] of Object.entries(files)) {
    const path = join(dir, name);
    mkdirSync(dirname(path), { recursive: true });
    if (content === null) rmSync(path, { recursive: true });
    else writeFileSync(path, content, { mode: String(content).startsWith("#!") ? 0o755 : 0o644 });
  }
}

/** A folder that lasts for one test. */
export function tempDir(files = {}) {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), "rota-test-")));
  // The children of a killed process may write there for a moment more.
  onTestFinished(() => vi.waitFor(() => rmSync(dir, { recursive: true, force: true }), { timeout: 30_000 }));
  writeFiles(dir, files);
  return dir;
}

/** The lines of a file that may not exist yet. */
export function linesOf(path) {
  return existsSync(path) ? readFileSync(path, "utf8").split("\n").filter(Boolean) : [];
}
