// The past and the coming day as one chart, and the busiest stretches in words.
import type { Timeline } from "../../api/types.js";
import { MINUTE } from "../../base/time.js";
import { clock, counted, dayAndClock, number } from "../format.js";
import { useLive } from "../live.js";
import { Card, Empty, Heading, Loaded } from "../parts/frame.js";
import { TaskLink } from "../parts/lists.js";
import { type Column, Table } from "../parts/table.js";
import { Time } from "../parts/time.js";

type Bucket = Timeline["buckets"][number];

const LISTED = 6;
const SERIES = [
  { field: "due", look: "due", label: "Due" },
  { field: "running", look: "info", label: "Running" },
  { field: "failed", look: "bad", label: "Failed" },
  { field: "succeeded", look: "ok", label: "Succeeded" },
] as const;

const totalOf = (bucket: Bucket) => SERIES.reduce((sum, { field }) => sum + bucket[field], 0);

function describe(bucket: Bucket): string {
  const counts = SERIES.flatMap(({ field }) => (bucket[field] ? `${number(bucket[field])} ${field}` : []));
  return [`${dayAndClock(bucket.at)}: ${counts.join(", ") || "nothing"}`, ...bucket.sample].join("\n");
}

function Chart({ timeline: { buckets, bucketSize, now } }: { timeline: Timeline }) {
  const top = 2 * Math.ceil(Math.max(1, ...buckets.map(totalOf)) / 2);
  const sum = (field: (typeof SERIES)[number]["field"]) => buckets.reduce((all, bucket) => all + bucket[field], 0);
  return (
    <Card title={`Runs and firings in each ${bucketSize / MINUTE} minutes`}>
      <div class="chart tall">
        <div class="scale">
          <span>{number(top)}</span>
          <span>{number(top / 2)}</span>
          <span>0</span>
        </div>
        <div class="plot" role="img" aria-label="The past and the coming 24 hours; the tables below list the peaks">
          {buckets.map((bucket) => {
            const start = new Date(bucket.at);
            const present = Math.floor(Date.parse(now) / bucketSize) === +start / bucketSize;
            const hour = start.getMinutes() === 0 ? start.getHours() : Number.NaN;
            return (
              <div key={bucket.at} class={present ? "slot marked" : "slot"} title={describe(bucket)}>
                {present && <span class="flag">Now</span>}
                {SERIES.filter(({ field }) => bucket[field] > 0).map(({ field, look }) => (
                  <span key={field} class={`bar ${look}`} style={{ height: `${(100 * bucket[field]) / top}%` }} />
                ))}
                {hour % 6 === 0 && (
                  <span class={hour % 12 ? "tick wide" : "tick"}>{(hour ? clock : dayAndClock)(bucket.at)}</span>
                )}
              </div>
            );
          })}
        </div>
      </div>
      <div class="legend">
        {SERIES.toReversed().map(({ field, look, label }) => (
          <span key={field} class={`key ${look}`}>
            {label} {number(sum(field))}
          </span>
        ))}
      </div>
    </Card>
  );
}

const WHEN: Column<Bucket> = { title: "From", cell: ({ at }) => <Time at={at} exact /> };

const COMING: Column<Bucket>[] = [
  WHEN,
  {
    title: "Tasks",
    class: "grow",
    cell: ({ sample, tasks }) => (
      <span class="names">
        {sample.map((name) => (
          <TaskLink key={name} name={name} />
        ))}
        {tasks > sample.length && <span class="muted">and {counted(tasks - sample.length, "other")}</span>}
      </span>
    ),
  },
  { title: "Firings", class: "end", cell: ({ due }) => number(due) },
];

const PAST: Column<Bucket>[] = [
  { ...WHEN, class: "grow" },
  { title: "Failed", class: "end", cell: ({ failed }) => number(failed) },
  { title: "Runs", class: "end", cell: (bucket) => number(totalOf(bucket) - bucket.due) },
];

function Peaks(props: { title: string; buckets: Bucket[]; columns: Column<Bucket>[]; size(bucket: Bucket): number }) {
  const { title, buckets, columns, size } = props;
  const peaks = buckets.filter(size).sort((a, b) => size(b) - size(a));
  return (
    <Card title={title}>
      {peaks.length > 0 ? (
        <Table rows={peaks.slice(0, LISTED)} columns={columns} id={({ at }) => at} />
      ) : (
        <Empty title="Nothing in these 24 hours" />
      )}
    </Card>
  );
}

export function TimelinePage() {
  const live = useLive<Timeline>("timeline", () => MINUTE / 2);
  return (
    <>
      <Heading
        title="Timeline"
        about="The past and the coming 24 hours. To spread a pile-up, give its tasks a jitter."
      />
      <Loaded live={live}>
        {(timeline) => (
          <>
            <Chart timeline={timeline} />
            <div class="split">
              <Peaks title="Busiest to come" buckets={timeline.buckets} columns={COMING} size={({ due }) => due} />
              <Peaks
                title="Busiest so far"
                buckets={timeline.buckets}
                columns={PAST}
                size={(one) => totalOf(one) - one.due}
              />
            </div>
          </>
        )}
      </Loaded>
    </>
  );
}
