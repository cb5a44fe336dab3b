// npm's `prepare` step. In a global install from a git URL, npm runs it without installing the build tools first.
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";

if (!existsSync("node_modules/.bin/tsc")) {
  const flags = ["--include=dev", "--ignore-scripts", "--global=false", "--prefix=."];
  execFileSync("npm", ["ci", ...flags], { stdio: "inherit" });
}
await import("./build.js");
