import { join, relative } from "node:path";
import { counted } from "../base/words.js";
import { validateTree } from "../config/load.js";
import type { Problem } from "../config/model.js";
import { formatProblem } from "../config/problem.js";
import { folderTree } from "../source/folder-tree.js";
import { plain, printJson } from "./terminal.js";

/** A workflow command, which GitHub shows at that line of the pull request. */
function annotation({ severity, file, line, column, message }: Problem): string {
  const place = `file=${plain(file).replace(/[%:,]/g, encodeURIComponent)},line=${line},col=${column}`;
  return `::${severity} ${place}::${plain(message).replaceAll("%", "%25")}`;
}

export async function validate(options: { dir: string; environment?: string; format: string }): Promise<void> {
  const { tasks, problems } = await validateTree(folderTree(options.dir), options.environment);
  const errors = problems.filter(({ severity }) => severity === "error").length;
  if (errors > 0) process.exitCode = 1;
  if (options.format === "json") return printJson(problems);
  // Paths that can be opened from here, or from the top of the workflow's checkout.
  const github = options.format === "github";
  const base = (github && process.env.GITHUB_WORKSPACE) || ".";
  const lines = problems
    .map((problem) => ({
      ...problem,
      file: github ? relative(base, join(options.dir, problem.file)) : join(options.dir, problem.file),
    }))
    .map((problem) => (github ? annotation(problem) : plain(formatProblem(problem))));
  const warnings = problems.length > errors ? `, ${counted(problems.length - errors, "warning")}` : "";
  console.log(
    [...lines, `${errors > 0 ? counted(errors, "error") : `Valid: ${counted(tasks, "task")}`}${warnings}`].join("\n"),
  );
}
