import { mkdir, open, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { StepRecord } from "../attempt/model.js";
import { attemptKey, type Dispatch } from "./protocol.js";

export interface Journal {
  dispatch: Dispatch;
  steps: StepRecord[];
}

/** The journals of the groups that a remote node is executing, one file each: such a node has no database. */
export class Journals {
  constructor(private readonly dir: string) {}

  /** Resolves once the journal would outlast a power cut. */
  async write(journal: Journal): Promise<void> {
    const path = this.pathOf(journal.dispatch);
    await mkdir(this.dir, { recursive: true, mode: 0o700 });
    await writeFile(`${path}.new`, JSON.stringify(journal), { flush: true });
    await rename(`${path}.new`, path);
    await this.syncFolder();
  }

  /** As durable as `write`: a journal that came back would undo a group that had succeeded. */
  async remove(dispatch: Dispatch): Promise<void> {
    await rm(this.pathOf(dispatch), { force: true });
    await this.syncFolder();
  }

  async all(): Promise<Journal[]> {
    await mkdir(this.dir, { recursive: true, mode: 0o700 });
    const names = (await readdir(this.dir)).filter((name) => name.endsWith(".json"));
    return Promise.all(names.map(async (name) => JSON.parse(await readFile(join(this.dir, name), "utf8"))));
  }

  private pathOf(dispatch: Dispatch): string {
    return join(this.dir, `${attemptKey(dispatch)}.json`);
  }

  private async syncFolder(): Promise<void> {
    const folder = await open(this.dir);
    await folder.sync().finally(() => folder.close());
  }
}
