import type { Command } from "commander";

export function declareClient(_program: Command): void {}
