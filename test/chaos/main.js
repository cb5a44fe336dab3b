// npm run chaos -- [--seconds 600] [--seed 1] [--cli dist/cli/main.js]
import { parseArgs } from "node:util";
import { runChaos } from "./run.js";

const text = { type: "string" };
const { values } = parseArgs({ options: { seconds: text, seed: text, cli: text } });
const seed = Number(values.seed ?? Date.now() % 1e6);
console.log(`seed ${seed}`);
const { faults, counts } = await runChaos({
  seed,
  seconds: Number(values.seconds ?? 600),
  cli: values.cli,
  say: console.log,
});
console.log(counts);
console.log(faults.length === 0 ? "No faults." : faults.join("\n"));
process.exitCode = faults.length === 0 ? 0 : 1;
