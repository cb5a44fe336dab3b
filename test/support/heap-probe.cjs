// Preloaded into an agent: on SIGUSR2 it collects garbage and notes how much memory is still in use.
const { appendFileSync } = require("node:fs");

require("node:v8").setFlagsFromString("--expose-gc");
const collect = require("node:vm").runInNewContext("gc");

process.on("SIGUSR2", () => {
  collect();
  const { heapUsed, external } = process.memoryUsage();
  appendFileSync(process.env.HEAP_PROBE_FILE, `${heapUsed + external}\n`);
});
