/**
 * For commands that may parse thousands of files. The YAML parser reads a variable at every token, and Node asks the
 * system each time, which comes to a fifth of the parsing. Child processes get the copy.
 */
export function copyEnvironment(): void {
  process.env = { ...process.env };
}
