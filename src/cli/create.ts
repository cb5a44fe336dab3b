import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { messageOf, UserError } from "../base/errors.js";

/** Writes a new file. False if something is there already, which is left as it is. */
export function createFile(path: string, content: string | Buffer): boolean {
  try {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content, { flag: "wx" });
    return true;
  } catch (error) {
    const { code, syscall } = error as NodeJS.ErrnoException;
    if (code === "EEXIST" && syscall === "open") return false;
    throw new UserError(`cannot write ${path}: ${messageOf(error)}`);
  }
}
