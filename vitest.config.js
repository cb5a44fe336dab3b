import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    // Most of their time is spent waiting, so two files at once are faster even on two cores.
    maxWorkers: 2,
    // Tests wait on conditions in real processes. These limits only end a test that hangs.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 45_000, interval: 50 } },
  },
});
