import { DAY } from "./time.js";

/** How long to wait before trying again. */
export function delayAfter(failures: number, retry: { delay: number; backoff: number; maxDelay?: number }): number {
  const delay = retry.delay && retry.delay * retry.backoff ** (failures - 1);
  return Math.round(Math.min(delay, retry.maxDelay ?? 3650 * DAY));
}
