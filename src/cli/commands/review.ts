import { type Command, Option } from "commander";

export function declareReview(program: Command): void {
  program
    .command("plan")
    .description("show what a change will do: tasks added, changed and removed, and their coming firings")
    .argument("[base]", "the commit to compare with (default: where this branch left the main one)")
    .argument("[head]", "the commit with the change (default: the working tree)")
    .option("--dir <folder>", "the folder that holds tasks.d", ".")
    .option("--environment <name>", "plan this environment only, not every declared one")
    .addOption(new Option("--format <format>", "how to print").choices(["text", "markdown", "json"]).default("text"))
    .addOption(new Option("--json", "the same as --format json").implies({ format: "json" }))
    .option("--state-dir <dir>", "also show nodes, as the agent with this state folder knows them")
    .option("--url <url>", "also show nodes, as this agent knows them; the token is in ROTA_TOKEN")
    .action(async (base, head, flags) => (await import("../plan.js")).plan(base, head, flags));
}
