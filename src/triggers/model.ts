/** A trigger that fires by the clock. */
export interface TimedTrigger {
  kind: "cron" | "every" | "once" | "daily" | "weekly" | "monthly";
}

/** When a task fires by the clock. Plain JSON data, which the database keeps. */
export interface Schedule {
  timezone: string;
  triggers: TimedTrigger[];
}

/** Whole days on the task's wall clock, as `YYYY-MM-DD`, both ends included. */
export interface Calendar {
  name: string;
  ranges: { from: string; to: string }[];
}

/** Firings that follow one another, told by their ends and number. */
export interface Stretch {
  first: number;
  last: number;
  count: number;
}
