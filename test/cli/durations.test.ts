import { expect, test } from "vitest";
import { formatDuration } from "../../src/base/time.js";

test.each([
  [0, "0s", "0s", "0s"],
  [157, "157ms", "157ms", "157ms"],
  [1157, "1s157ms", "1.2s", "1s"],
  [2010, "2s10ms", "2s", "2s"],
  [59_960, "59s960ms", "1m", "1m"],
  [60_157, "1m157ms", "1m", "1m"],
  [3_725_000, "1h2m5s", "1h2m", "1h"],
])("%i ms is %s exactly, %s in two parts and %s in one", (ms, ...texts) => {
  expect([formatDuration(ms), formatDuration(ms, 2), formatDuration(ms, 1)]).toEqual(texts);
});
