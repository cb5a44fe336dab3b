// Searches among the fleet's unfinished runs.
import { IS_OPEN } from "./lanes.js";
import type { Sql } from "./store.js";

/** Lanes with a run that could start, or that has been asked to stop on this node. */
export function lanesWithWork(store: Sql, node: string, readyBy: number) {
  return store.db
    .selectFrom("runs")
    .select(["task", "scope", "status", "pinnedTo"])
    .select((eb) => eb.case().when("waitingOn", "=", node).then(eb.ref("queue")).end().as("queue"))
    .distinct()
    .where(IS_OPEN)
    .where((eb) =>
      eb.or([
        eb("status", "=", "queued").and("readyAt", "<=", readyBy),
        eb("status", "=", "running").and("cancel", "is not", null).and("node", "=", node),
      ]),
    )
    .execute();
}

/** The runs that a named queue has room for, first come first served, among those that live nodes are ready to start. */
export async function queueHeads(store: Sql, queue: string, concurrency: number, liveNodes: string[]) {
  const inQueue = store.db.selectFrom("runs").where(IS_OPEN).where("queue", "=", queue);
  const { running } = await inQueue
    .select((eb) => eb.fn.countAll<number>().as("running"))
    .where("status", "=", "running")
    .executeTakeFirstOrThrow();
  if (running >= concurrency) return [];
  return inQueue
    .select(["id", "task", "scope", "waitingOn"])
    .where("status", "=", "queued")
    .where(store.dialect.oneOf("waitingOn", liveNodes))
    .orderBy("readyAt")
    .orderBy("seq")
    .limit(concurrency - running)
    .execute();
}

/** Runs that are running, or await a rollback, on these nodes or on one that has been forgotten. */
export function runsOnNodes(store: Sql, nodes: string[]) {
  return store.db
    .selectFrom("runs")
    .leftJoin("nodes", "nodes.name", "runs.node")
    .select(["id", "task", "scope", "attempt", "runs.incarnation", "node", "runs.commit", "nodes.seenAt"])
    .where(IS_OPEN)
    .where((eb) => eb("status", "=", "running").or("rollback", "=", "pending"))
    .where((eb) => eb.or([store.dialect.oneOf("node", nodes), eb("nodes.name", "is", null)]))
    .execute();
}

export function runsPinnedTo(store: Sql, node: string) {
  return store.db.selectFrom("runs").select(["id", "task"]).where(IS_OPEN).where("pinnedTo", "=", node).execute();
}
