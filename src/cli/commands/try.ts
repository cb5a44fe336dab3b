import { type Command, Option } from "commander";

export function declareTry(program: Command): void {
  program
    .command("try")
    .description("run a task once, here, in the foreground")
    .argument("<task>", "the task's name")
    .option("--dir <folder>", "the folder that holds tasks.d", ".")
    .addOption(new Option("--environment <name>", "the environment to read the files for").env("ROTA_ENVIRONMENT"))
    .option("--input <json>", "the run's input")
    .option("--at <time>", "the scheduled time that the task is told (default: now)")
    .addOption(new Option("--secrets-dir <folder>", "a folder with one file for each secret").env("ROTA_SECRETS_DIR"))
    .action(async (task, options) => (await import("../try.js")).tryTask(task, options));
}
