// The chaos run's repository. Every task writes down each start, and those that must not overlap take a file lock.
const EVERY_SECOND = [{ every: "1s" }];

export function chaosTasks(dir, version) {
  const mark = (scope = "-") =>
    `echo "$ROTA_TASK ${scope} $ROTA_SCHEDULED_AT $ROTA_ATTEMPT $ROTA_NODE" >> ${dir}/starts`;
  const alone = (lock, seconds, scope) =>
    `${mark(scope)}; exec 9> ${dir}/${lock}.lock; flock -n 9 || echo "$ROTA_TASK $ROTA_RUN_ID $ROTA_NODE" >> ${dir}/overlaps; sleep ${seconds}`;
  const timed = (keys) => ({ triggers: EVERY_SECOND, description: `version ${version}`, ...keys });
  const line = `[ctx.task, "-", ctx.scheduledAt, ctx.attempt, ctx.node].join(" ") + "\\n"`;
  return {
    quick: timed({ overlap: "allow", run: mark() }),
    untouched: { triggers: EVERY_SECOND, catchUp: "all", run: alone("untouched", 0.05) },
    script: timed({ inline: `(await import("node:fs")).appendFileSync("${dir}/starts", ${line})` }),
    queueing: timed({ run: alone("queueing", 1.5) }),
    skipping: timed({ overlap: "skip", catchUp: "none", run: alone("skipping", 8) }),
    replacing: timed({ overlap: "replace", run: alone("replacing", 3) }),
    retrying: timed({
      retry: { attempts: 3, delay: "100ms" },
      run: `${alone("retrying", 0.3)}; [ $ROTA_ATTEMPT != 1 ]`,
    }),
    "line-1": timed({ queue: "line", run: alone("line", 0.3) }),
    "line-2": timed({ queue: "line", run: alone("line", 0.3) }),
    everywhere: timed({ placement: { nodes: "all" }, run: alone("everywhere-$ROTA_NODE", 0.2, "$ROTA_NODE") }),
    follower: { triggers: [{ after: { task: "quick" } }], run: alone("follower", 0) },
    service: { service: true, description: `version ${version}`, run: alone("service", 999, "$ROTA_RUN_ID") },
  };
}

export const SETTINGS = { cluster: { lease: "5s" }, queues: { line: { concurrency: 1 } } };
