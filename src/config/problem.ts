import type { Problem } from "./model.js";

/** In the form that editors and terminals turn into a link. */
export function formatProblem({ severity, file, line, column, message }: Problem): string {
  return `${file}:${line}:${column}: ${severity === "warning" ? "warning: " : ""}${message}`;
}
