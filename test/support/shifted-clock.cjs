// Preloaded into an agent: its wall clock is ahead by the milliseconds written in the file that CLOCK_FILE names.
const { readFileSync } = require("node:fs");

const file = process.env.CLOCK_FILE;
const real = Date.now;
if (file) Date.now = () => real() + Number(readFileSync(file, "utf8"));
