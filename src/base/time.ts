export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** An instant as ISO text in UTC, with milliseconds only when there are some. */
export function iso(instant: number): string {
  return new Date(instant).toISOString().replace(".000Z", "Z");
}

const UNITS = [
  ["d", DAY],
  ["h", HOUR],
  ["m", MINUTE],
  ["s", SECOND],
  ["ms", 1],
] as const;

/**
 * A duration as task files write it, such as `1h30m`. A measured one is cut to its `parts` largest units, and from a
 * second on has no milliseconds: `1.2s`, `2m5s`.
 */
export function formatDuration(ms: number, parts: number = UNITS.length): string {
  const found: string[] = [];
  let rest = Math.round(ms);
  if (parts < UNITS.length && rest >= SECOND) {
    const seconds = Math.round(rest / 100) / 10;
    if (parts > 1 && seconds < 60) return `${seconds}s`;
    rest = Math.floor(seconds) * SECOND;
  }
  for (const [unit, size] of UNITS) {
    if (rest >= size) found.push(`${Math.floor(rest / size)}${unit}`);
    rest %= size;
  }
  return found.slice(0, parts).join("") || "0s";
}
