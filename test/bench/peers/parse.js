// The bare cost of reading and parsing every task file.
import { readdirSync, readFileSync } from "node:fs";
import { parse } from "yaml";

const names = readdirSync("tasks.d", { recursive: true }).filter((name) => name.endsWith(".yaml"));
for (const name of names) parse(readFileSync(`tasks.d/${name}`, "utf8"));
