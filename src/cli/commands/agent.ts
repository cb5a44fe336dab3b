import type { Command } from "commander";

export function declareAgent(_program: Command): void {}
