import type { Step, Value } from "./model.js";

/** Every value of a step that may name a secret. */
export function valuesOf({ env, action, rollback }: Step): Value[] {
  const values = Object.values(env);
  for (const each of [action, rollback]) {
    if (each?.kind === "http") values.push(each.url, ...Object.values(each.headers));
  }
  return values;
}
