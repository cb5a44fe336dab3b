/** What went wrong, judged by the lines that tasks wrote and the records that the database holds. */
export function judge({ starts, overlaps, runs, lanes, calmAt }) {
  const faults = overlaps.map((line) => `overlap: ${line}`);
  const byLane = new Map();
  for (const run of runs) {
    const lane = `${run.task}/${run.scope}`;
    if (!byLane.get(lane)?.push(run)) byLane.set(lane, [run]);
  }
  const covers = (run, at) => run.scheduledAt <= at && at <= (run.lastScheduledAt ?? run.scheduledAt);

  const seen = new Set();
  for (const line of starts) {
    const [task, scope, time, attempt] = line.split(" ");
    const key = [task, scope, time, attempt].join(" ");
    if (seen.has(key)) faults.push(`started twice: ${line}`);
    seen.add(key);
    const records = byLane.get(`${task}/${task === "everywhere" ? scope : ""}`) ?? [];
    const started = (run) =>
      covers(run, Date.parse(time)) && (run.attempt >= Number(attempt) || (run.count > 1 && run.attempt > 0));
    if (!records.some(started)) faults.push(`started with no record: ${line}`);
  }

  for (const lane of lanes.filter(({ task }) => task !== "follower" && task !== "service")) {
    const records = byLane.get(lane.id) ?? [];
    const first = Math.floor(lane.since / 1000) * 1000 + 1000;
    if (lane.cursor < calmAt) faults.push(`stopped firing: ${lane.id}`);
    for (let at = first; at <= lane.cursor; at += 1000) {
      if (!records.some((run) => covers(run, at))) faults.push(`no record: ${lane.id} ${new Date(at).toISOString()}`);
    }
    // A stretch of folded successes can enclose other records, so the counts must add up too.
    const [due, recorded] = [(lane.cursor - first) / 1000 + 1, records.reduce((sum, run) => sum + run.count, 0)];
    if (due !== recorded) faults.push(`${lane.id} was due ${due} times and has ${recorded} on record`);
  }

  const total = (task, test) => (byLane.get(`${task}/`) ?? []).filter(test).reduce((sum, run) => sum + run.count, 0);
  const [causes, effects] = [total("quick", (run) => run.status === "succeeded"), total("follower", () => true)];
  if (causes !== effects) faults.push(`quick succeeded ${causes} times, and follower has ${effects} records`);
  for (const run of runs) if (run.status === "running") faults.push(`still running: ${run.task} ${run.id}`);
  return faults;
}
