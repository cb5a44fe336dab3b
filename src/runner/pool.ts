import { availableParallelism } from "node:os";
import { Worker } from "node:worker_threads";
import type { HostSetup } from "./host.js";
import type { Link } from "./link.js";
import type { WorkerInfo } from "./model.js";
import { type Paces, pacesOf, Rank, rankOf, recordPace } from "./pace.js";
import {
  failed,
  IDLE_LIMIT,
  type Order,
  type Outcome,
  type Place,
  type Report,
  type Request,
  type Warmup,
} from "./protocol.js";
import { Thread, type ThreadOwner, type Work } from "./thread.js";
import { Cell } from "./thread-protocol.js";

/** While jobs wait or have just begun, the pool looks at its workers this often. */
const TICK = 10;
/** A job that has had its worker for this long is slow, and nothing waits behind it. */
const SLOW_AFTER = 30;
const SLOW_TO_LOAD = 400;
const OFFER_SIZE = 250;
const STARTING_AT_ONCE = Math.max(2, availableParallelism());
const MAX_WORKERS = 1000;
/** When a worker is needed for another environment, no more than these stay idle. */
const SPARE_WORKERS = 12;
const MEMORY_POLL = 50;

interface Job extends Work {
  /** Workers are shared between jobs with the same key. A job without one gets a fresh worker. */
  key: string | undefined;
  paces: Paces;
  /** Counts the batches that have come in. */
  batch: number;
  slow: boolean;
}

/** A worker, and what the pool has seen of it. */
interface Member {
  thread: Thread<Job>;
  key: string | undefined;
  /** The job that it had at the last tick, and since when. */
  job?: Job;
  since: number;
  /** Jobs should not wait for it. */
  held: boolean;
  idleTime: number;
  usedAt: number;
}

/**
 * A host's workers. Quick jobs are offered to one worker in bulk, and it runs them one after another with no word
 * from the host. When it is held up, the rest are taken back and the pool grows.
 */
export class Pool implements ThreadOwner<Job> {
  readonly setup: HostSetup;
  readonly supervisor: Link<Report, Request>;
  readonly #keys = new WeakMap<Place, string>();
  readonly #transpiled = new Set<string>();
  #members: Member[] = [];
  #queue: Job[] = [];
  #batch = 0;
  #ticker: NodeJS.Timeout | undefined;
  #due = false;

  constructor(setup: HostSetup, supervisor: Link<Report, Request>) {
    this.setup = setup;
    this.supervisor = supervisor;
    setInterval(() => this.#endIdle(({ usedAt }) => performance.now() - usedAt > IDLE_LIMIT), IDLE_LIMIT / 3);
  }

  /** Call `dispatch` after the last of a batch. */
  add(order: Order, place: Place): void {
    const fresh = this.setup.alone || (order.action.kind === "script" && order.action.plain);
    const key = fresh ? undefined : this.#keyOf(place);
    this.#queue.push({ order, place, key, paces: pacesOf(order), batch: this.#batch, slow: false });
  }

  halt(how: "stop" | "kill", id: number): void {
    const isIt = (job: Job) => job.order.id === id;
    const thread = this.#members.find(({ thread }) => thread.jobs.some(isIt))?.thread;
    thread?.takeBack();
    if (!thread?.jobs.some(isIt)) {
      const at = this.#queue.findIndex(isIt);
      if (at === -1) return;
      this.#queue.splice(at, 1);
      this.supervisor.send({ type: "end", id, outcome: { status: "stopped" } });
    } else if (how === "stop") thread.abort(id);
    else thread.end({ status: "stopped" });
  }

  warm({ place, pooled, typescript }: Warmup): void {
    const key = this.#keyOf(place);
    const files = typescript.filter((file) => !this.#transpiled.has(file));
    for (const file of files) this.#transpiled.add(file);
    if (files.length > 0 && this.setup.cache) {
      // In a thread that then ends, because the transpiler takes much memory.
      const workerData = { files, cache: this.setup.cache };
      new Worker(new URL("./transpiler.js", import.meta.url), { workerData }).on("error", () => {});
    }
    if (pooled === 0) return;
    const spare = this.#members.filter(({ thread }) => thread.state === "idle" || thread.state === "starting");
    const member =
      spare.findLast((other) => other.key === key) ?? (spare.length < SPARE_WORKERS && this.#grow(place, key));
    if (!member) return;
    member.usedAt = performance.now();
    if (typescript.length > 0) member.thread.send({ type: "prepare" });
  }

  workers(): WorkerInfo[] {
    return this.#members.flatMap(({ thread: { name, worker, jobs, state }, key }) => {
      if (!worker || state === "ending" || state === "gone") return [];
      const order = jobs[0]?.order;
      const kind = order?.service ? "service" : this.setup.alone ? "isolated" : key ? "pool" : "plain";
      const { task = null, runId = null } = order?.facts ?? {};
      return { name, pid: process.pid, threadId: worker.threadId, kind, task, runId };
    });
  }

  changed(): void {
    if (this.#due) return;
    this.#due = true;
    queueMicrotask(() => this.dispatch());
  }

  finished(job: Job, outcome: Outcome): void {
    if (!job.slow) recordPace(job.paces, false);
    this.supervisor.send({ type: "end", id: job.order.id, outcome });
  }

  returned(jobs: Job[]): void {
    this.#queue = jobs.concat(this.#queue);
    this.changed();
  }

  /** Gives waiting jobs to idle workers, and starts workers for those that have none to wait for. */
  dispatch(): void {
    this.#due = false;
    this.#batch++;
    this.#members = this.#members.filter(({ thread }) => thread.state !== "gone");
    if (this.#queue.length === 0) return;
    this.#ticker ??= setInterval(() => this.#tick(), TICK);
    const idle = new Map<string | undefined, Member[]>();
    const moving = new Set<string | undefined>();
    /** Workers that will soon be free for one job each. */
    const coming = new Map<string | undefined, number>();
    let starting = 0;
    for (const member of this.#members) {
      const { key, thread } = member;
      if (thread.state === "starting") starting++;
      if (key === undefined) continue;
      if (thread.state === "idle")
        idle
          .set(key, idle.get(key) ?? [])
          .get(key)
          ?.push(member);
      else if (thread.state === "busy" && !member.held) moving.add(key);
      else if (thread.state === "starting" && thread.jobs.length === 0) coming.set(key, (coming.get(key) ?? 0) + 1);
    }
    const offers = new Map<Member, Job[]>();
    const open = new Map<string | undefined, Job[]>();
    this.#queue = this.#queue.sort(byUrgency).filter((job) => {
      const { key } = job;
      const slow = rankOf(job.paces) === Rank.slow;
      const offer = slow ? undefined : open.get(key);
      if (offer && offer.length < OFFER_SIZE) return !offer.push(job);
      const member = idle.get(key)?.shift();
      if (member) {
        const jobs = [job];
        offers.set(member, jobs);
        member.held = slow;
        if (!slow) open.set(key, jobs);
        return false;
      }
      if (!slow && (offer || moving.has(key))) return true;
      const expected = coming.get(key) ?? 0;
      if (expected > 0) {
        coming.set(key, expected - 1);
        if (!slow) moving.add(key);
        return true;
      }
      if (starting >= STARTING_AT_ONCE || this.#members.length >= MAX_WORKERS) return true;
      starting++;
      this.#grow(job.place, key, job).held = slow;
      if (!slow && key !== undefined) moving.add(key);
      return false;
    });
    for (const [member, jobs] of offers) {
      member.usedAt = performance.now();
      member.idleTime = Number.NaN;
      member.thread.offer(jobs);
    }
  }

  #keyOf(place: Place): string {
    const key = this.#keys.get(place) ?? JSON.stringify(Object.entries(place.env).sort());
    this.#keys.set(place, key);
    return key;
  }

  #grow(place: Place, key: string | undefined, first?: Job): Member {
    let spare = 0;
    this.#endIdle((other) => other.key !== key && ++spare >= SPARE_WORKERS);
    const thread = new Thread<Job>(this, place, first);
    const member = { thread, key, since: 0, held: false, idleTime: Number.NaN, usedAt: performance.now() };
    this.#members.push(member);
    const action = first?.order.action;
    if (action?.kind === "script" && action.memory) capMemory(thread, action.memory);
    return member;
  }

  /** `test` sees the most recently used first. */
  #endIdle(test: (member: Member) => boolean): void {
    const idle = this.#members.filter(({ thread }) => thread.state === "idle");
    for (const { thread } of idle.sort((a, b) => b.usedAt - a.usedAt).filter(test)) thread.end();
  }

  #tick(): void {
    const now = performance.now();
    let watching = false;
    for (const member of this.#members) {
      const { thread } = member;
      if (thread.state === "starting") watching = true;
      if (thread.state !== "busy" || (thread.jobs.length === 1 && thread.jobs[0]?.slow)) continue;
      watching = true;
      thread.readMessages();
      const [job] = thread.jobs;
      if (job !== member.job) member.since = now;
      member.job = job;
      const loading = Atomics.load(thread.cells, Cell.loading) === 1;
      if (job && !job.slow && now - member.since >= (loading ? SLOW_TO_LOAD : SLOW_AFTER)) {
        job.slow = true;
        recordPace(job.paces, true);
        this.supervisor.send({ type: "busy", id: job.order.id });
      }
      // Short jobs that mostly wait, on a server say, also go faster on more workers.
      const idleTime = thread.worker?.performance.eventLoopUtilization().idle ?? 0;
      const waiting = !loading && idleTime - member.idleTime > TICK * 0.8;
      member.idleTime = idleTime;
      member.held = waiting || (job !== undefined && rankOf(job.paces) === Rank.slow);
      if (member.held) thread.takeBack();
    }
    this.dispatch();
    if (watching) return;
    clearInterval(this.#ticker);
    this.#ticker = this.#members.some(({ thread }) => thread.state === "starting")
      ? setInterval(() => this.#tick(), TICK)
      : undefined;
  }
}

/** Quick jobs go first. Of those never seen, the newest do: a lone one must not wait out a burst of slow ones. */
function byUrgency(a: Job, b: Job): number {
  const rank = rankOf(a.paces);
  return rank - rankOf(b.paces) || (rank === Rank.unknown ? b.batch - a.batch : a.batch - b.batch);
}

/** The heap limit misses buffers, so the growth of the whole process is watched too. */
function capMemory(thread: Thread<Job>, limit: number): void {
  let base = process.memoryUsage.rss();
  setInterval(() => {
    const used = process.memoryUsage.rss();
    if (thread.state === "starting") base = used;
    else if (used - base > limit) thread.end(failed("the script ran out of memory"));
  }, MEMORY_POLL);
}
