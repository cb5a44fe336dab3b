import type { Tree } from "../config/tree.js";

export interface CommitInfo {
  commit: string;
  author: string;
  email: string;
  subject: string;
  /** When it was committed. */
  at: number;
}

/** What a database belongs to. It holds no credentials, and is the same for SSH and HTTPS forms of one address. */
export interface Origin {
  repo: string;
  branch: string;
  path: string;
}

/** Files that tasks wrote into a checkout, moved aside when it was retired. */
export interface SavedFiles {
  commit: string;
  folder: string;
}

/** Where revisions come from: a git branch, or under `rota dev` the working tree. Calls may overlap. */
export interface Source {
  /** Known once the remote has answered, in this process or an earlier one. */
  origin(): Promise<Origin | undefined>;
  /** Fetches and returns the head. Throws, with no password in the message, when the remote cannot be reached. */
  fetch(): Promise<string>;
  /** Why the commit may not be applied under `--allowed-signers`, if so. */
  distrust(commit: string): Promise<string | undefined>;
  /** Whether the commit is known here and is, or once was, on the followed branch. */
  has(commit: string): Promise<boolean>;
  /** Works for a commit that has a checkout even if the clone is gone. */
  tree(commit: string): Promise<Tree>;
  /**
   * Makes the commit's checkout, unless it is there, and returns the folder in it that holds tasks.d.
   * `prepare` runs there, at its final path, until it has succeeded once. What it writes is not a task's file.
   */
  checkout(commit: string, prepare: (dir: string) => Promise<void>): Promise<string>;
  /** Removes every checkout but these. */
  retire(keep: string[]): Promise<void>;
  saved(): Promise<SavedFiles[]>;
  describe(commit: string): Promise<CommitInfo | undefined>;
  /** The newest commit up to `commit` that touched one of these paths (relative to the folder that holds tasks.d). */
  lastChange(commit: string, paths: string[]): Promise<CommitInfo | undefined>;
  /** Calls back when there may be something new to fetch, without waiting for the next poll. */
  onChange(listener: () => void): void;
  /** Ends any git process or watcher. */
  close(): Promise<void>;
}
