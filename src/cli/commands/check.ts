import { type Command, Option } from "commander";

const DIR = "the folder that holds tasks.d";

export function declareCheck(program: Command): void {
  program
    .command("validate")
    .description("check the tasks and rota.yaml, without running anything")
    .option("--dir <folder>", DIR, ".")
    .option("--environment <name>", "check this environment only, not every declared one")
    .addOption(
      new Option("--format <format>", "how to print problems").choices(["text", "json", "github"]).default("text"),
    )
    .addOption(new Option("--json", "the same as --format json").implies({ format: "json" }))
    .action(async (options) => (await import("../validate.js")).validate(options));

  program
    .command("next")
    .description("list a task's coming firings, or the next one of each task")
    .argument("[task]", "the task's name")
    .option("--dir <folder>", DIR, ".")
    .option("--environment <name>", "the environment, where rota.yaml declares some")
    .option("--from <time>", "list firings after this time, in the task's zone unless it has an offset (default: now)")
    .option("--count <n>", "how many firings of each task (default: 10 of a named task, else 1)")
    .option("--json", "print JSON")
    .action(async (task, options) => (await import("../next.js")).next(task, options));
}
