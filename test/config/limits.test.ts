import { expect, test } from "vitest";
import { rota } from "../support/cli.js";
import { tempDir } from "../support/files.js";

const lines = (count, line) => Array.from({ length: count }, (_, n) => line(n)).join("\n");

test.each([
  ["nested brackets", "[".repeat(990_000), "100,000 keys"],
  ["nested lists", "- ".repeat(490_000), "100,000 keys"],
  ["a long list", `tags: [${"a,".repeat(490_000)}]`, "100,000 keys"],
  ["dashes that divide nothing", `tags: [${"---,".repeat(240_000)}]`, "100,000 keys"],
  ["stray braces", "}\n".repeat(490_000), "100,000 keys"],
  ["a mistake in each of many keys", lines(20_000, (n) => `k${n}: 1`), 'a.yaml:20000:1: unknown key "k19999"'],
  ["many small tasks", lines(8000, (n) => `---\n{ name: t${n}, run: x, tags: [a, b] }`), "Valid: "],
])("a file of %s is judged within 256 MB", async (_kind, text, verdict) => {
  const env = { NODE_OPTIONS: "--max-old-space-size=256" };
  const { stdout } = await rota(["validate", "--dir", tempDir({ "tasks.d/a.yaml": text })], { env });
  expect(stdout.slice(-1000)).toContain(verdict);
});
