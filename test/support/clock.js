import { renameSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

/** A wall clock for one agent, kept in `file`. Start the agent with `env`, and move the clock with `shift`. */
export function shiftedClock(file, ms = 0) {
  const shift = (to) => {
    writeFileSync(`${file}.new`, String(to));
    renameSync(`${file}.new`, file);
  };
  shift(ms);
  const preload = fileURLToPath(new URL("shifted-clock.cjs", import.meta.url));
  return { shift, env: { CLOCK_FILE: file, NODE_OPTIONS: `--require ${JSON.stringify(preload)}` } };
}
