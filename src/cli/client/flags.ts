import type { Command } from "commander";

export interface AgentFlags {
  stateDir?: string;
  url?: string;
}

export interface ClientFlags extends AgentFlags {
  json?: boolean;
}

/** Adds the flags by which a command finds its agent. Pass the result to `connect`. */
function withAgentFlags(command: Command): Command {
  return command
    .option("--state-dir <dir>", "the state folder of an agent on this machine (env: ROTA_STATE_DIR)")
    .option("--url <url>", "an agent's address, with a token in ROTA_TOKEN (env: ROTA_URL)");
}

/** Declares a command that talks to an agent. */
export function clientCommand(parent: Command, usage: string, description: string): Command {
  return withAgentFlags(parent.command(usage).description(description)).option("--json", "print JSON");
}
