import type { Order } from "./protocol.js";

/** Whether the last run kept its worker for long. Unknown until one has run. */
export interface Pace {
  slow?: boolean;
}

/** What is known of a job: from its task's last run, or else from that of a task with the same code. */
export interface Paces {
  task: Pace;
  code: Pace;
}

const paces = new Map<string, Pace>();

function paceOf(key: string): Pace {
  const pace = paces.get(key) ?? {};
  paces.set(key, pace);
  return pace;
}

export function pacesOf({ action, facts }: Order): Paces {
  const code =
    action.kind === "script" ? `${action.file}#${action.export}` : action.kind === "inline" ? action.code : "";
  return { task: paceOf(`${facts.task}\n${code}`), code: paceOf(code) };
}

export function recordPace({ task, code }: Paces, slow: boolean): void {
  task.slow = slow;
  code.slow = slow;
}

export const Rank = { quick: 0, unknown: 1, slow: 2 } as const;

export function rankOf({ task, code }: Paces): number {
  const slow = task.slow ?? code.slow;
  return slow === undefined ? Rank.unknown : slow ? Rank.slow : Rank.quick;
}
