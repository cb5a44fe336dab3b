import type { Command } from "commander";

export function declareSetup(_program: Command): void {}
