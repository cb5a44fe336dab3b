import type { Command } from "commander";

export function declareTry(_program: Command): void {}
