// Empties the stored outbox of one channel. Every node does, so one that cannot reach the server holds nothing up.
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../base/errors.js";
import { Loop } from "../base/loop.js";
import { DAY, SECOND } from "../base/time.js";
import type { Revision } from "../config/model.js";
import type { OutboxRow } from "../store/alert-tables.js";
import { claimMessages, settleMessages } from "../store/outbox.js";
import { attempt, type Message, SEND_TIME } from "./message.js";
import type { Fleet, Surroundings, Target } from "./model.js";
import { allTargets } from "./targets.js";

/** Messages sent at once. It grows while a backlog goes through, and falls back when the server objects. */
const [NARROW, WIDE] = [3, 16];
/** Keeps their work from landing in one turn of the event loop. */
const STAGGER = 5;
const CLAIM = SEND_TIME + 30 * SECOND;

export class Sender {
  readonly loop = new Loop(() => this.#pass());
  #width = NARROW;
  /** Outcomes that the database has not taken yet. Forgetting one would send its message again. */
  readonly #unsettled = new Map<number, Message[]>();

  constructor(
    private readonly channel: OutboxRow["channel"],
    private readonly around: Surroundings,
    private readonly fleet: Fleet,
    private readonly signal: AbortSignal,
  ) {}

  async #pass(): Promise<number> {
    const { store, now, outage } = this.fleet;
    const idle = store.shared ? 5 * SECOND : SECOND;
    const revision = this.around.live()?.revision;
    if (!revision || outage()) return SECOND;
    try {
      await this.#settle();
      const claim = { channel: this.channel, node: this.around.node, now: now(), until: now() + CLAIM };
      const messages = await claimMessages(store, { ...claim, limit: this.#width });
      const sending = Promise.all(
        messages.map((message, index) => sleep(index * STAGGER).then(() => this.#send(message, revision))),
      );
      // What has gone is noted even while another message hangs. A failure here is met again below.
      await Promise.race([sending, sleep(SECOND, undefined, { ref: false })]);
      await this.#settle().catch(() => {});
      const done = (await sending).filter(Boolean).length;
      await this.#settle();
      this.#width = done === this.#width ? Math.min(done + 1, WIDE) : NARROW;
      return done > 0 ? 0 : idle;
    } catch (error) {
      if (!outage() && !this.loop.stopped) this.around.log.warn(`cannot read the outbox: ${messageOf(error)}`);
      return 5 * SECOND;
    }
  }

  /** Returns whether it needs no further try. */
  async #send(message: OutboxRow, revision: Revision): Promise<boolean> {
    const { now } = this.fleet;
    const abandoned = (target: Target): boolean =>
      now() - message.createdAt > DAY && !JSON.stringify(allTargets(revision)).includes(JSON.stringify(target));
    const means = { ...this.around, smtp: revision.settings.smtp, signal: this.signal, now, abandoned };
    const left = await attempt(message, means);
    this.#unsettled.set(message.seq, left);
    return left.every(({ dueAt }) => dueAt === null);
  }

  /** One write for many messages, since SQLite waits for the disk on the scheduler's thread. */
  async #settle(): Promise<void> {
    const left = new Map(this.#unsettled);
    if (left.size > 0) await settleMessages(this.fleet.store, left);
    for (const seq of left.keys()) this.#unsettled.delete(seq);
  }
}
