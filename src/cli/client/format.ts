import type { Sync } from "../../api/types.js";
import { shortCommit } from "../../base/commit.js";
import { plain } from "../terminal.js";

export const short = (commit: string | null): string => (commit ? shortCommit(commit) : "-");

/** In UTC, to the second. */
export const clock = (time: string | null): string => time?.replace(/\.\d+Z$/, "Z") ?? "-";

export const say = (line: string): void => console.log(plain(line));

/** What keeps a node from the head of its branch, if anything. */
export function problemLines({ rejected, trouble }: Pick<Sync, "rejected" | "trouble">): string[] {
  const lines = [];
  if (rejected) {
    lines.push(`Commit ${short(rejected.commit)} was rejected:`, ...rejected.errors.map((error) => `  ${error}`));
  }
  if (trouble) {
    const what = trouble.kind === "fetch" ? "Cannot fetch" : "Cannot apply the newest commit";
    lines.push(`${what} since ${clock(trouble.since)}: ${trouble.message}`);
  }
  return lines;
}
