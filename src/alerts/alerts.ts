// The alerts of one node: starts and stops their parts, and answers operators.
import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import { UserError } from "../base/errors.js";
import { Loop } from "../base/loop.js";
import { SECOND } from "../base/time.js";
import { monotonic } from "../base/timer.js";
import { openIncidents } from "../store/incidents.js";
import { countAlerts, deleteRefused, hurryMessages, listMessages, retryRefused } from "../store/outbox.js";
import { Desk } from "./desk.js";
import { Writer } from "./letters.js";
import { byChannel, call, deliver, messageFrom } from "./message.js";
import type { Fleet, Surroundings } from "./model.js";
import { OutageWatch } from "./outage.js";
import { Sender } from "./sender.js";
import { allTargets, nameOf, targetsFor } from "./targets.js";

const NO_CHANNEL = "no alert channel is set up, so nobody hears of a failure: set notify in rota.yaml";
/** A stopping agent waits this long for a message that is on its way, lest it be sent twice. */
const LAST_WORDS = 2 * SECOND;
const HURRIED_AT_ONCE = 100;

export class Alerts {
  readonly #closing = new AbortController();
  readonly #outage: OutageWatch;
  readonly #watch = new Loop(() => this.#pass());
  #at: { fleet: Fleet; desk: Desk; senders: Sender[] } | undefined;
  #hurried = false;
  #warned = false;
  #called = { at: Number.NEGATIVE_INFINITY, error: "" };

  /** `file` keeps the messages about a lost database. */
  constructor(
    private readonly around: Surroundings,
    file: string,
  ) {
    this.#outage = new OutageWatch(around, () => this.#at?.fleet, file, this.#closing.signal);
  }

  /** Before the database is opened, which may take as long as an outage lasts. */
  open(): Promise<void> {
    return this.#outage.start();
  }

  join(fleet: Fleet): void {
    const senders = (["mail", "webhook"] as const).map(
      (channel) => new Sender(channel, this.around, fleet, this.#closing.signal),
    );
    this.#at = { fleet, senders, desk: new Desk(this.around, fleet, () => this.#send()) };
  }

  begin(): void {
    void this.#at?.desk.loop.run();
    void this.#watch.run();
  }

  async close(): Promise<void> {
    const parts = [this.#outage, this.#at?.desk, ...(this.#at?.senders ?? [])];
    const stopped = Promise.all(parts.map((part) => part?.loop.stop()));
    void this.#watch.stop();
    await Promise.race([stopped, sleep(LAST_WORDS, undefined, { ref: false })]);
    this.#closing.abort(new Error("the agent stopped"));
    await Promise.race([stopped, sleep(SECOND, undefined, { ref: false })]);
  }

  /** Whether the live revision names anyone to tell. */
  get #hasChannel(): boolean {
    const revision = this.around.live()?.revision;
    return revision !== undefined && allTargets(revision).length > 0;
  }

  /** While the database is out of reach, only what this node keeps on its disk counts. */
  async summary(): Promise<{ channel: boolean; incidents: number; waiting: number; refused: number }> {
    const { incidents = 0, waiting = 0, refused = 0 } = this.#store ? await countAlerts(this.#store) : {};
    const { incident, messages } = this.#outage;
    const own = { incidents: incidents + (incident ? 1 : 0), waiting: waiting + messages.length };
    return { channel: this.#hasChannel, ...own, refused };
  }

  async list(limit: number) {
    const store = this.#store;
    const { incident, messages } = this.#outage;
    return {
      incidents: [...(incident ? [incident] : []), ...(store ? await openIncidents(store, limit) : [])],
      messages: [...messages, ...(store ? await listMessages(store, limit) : [])],
    };
  }

  /** Sends a trial to the fleet's recipients or a task's, straight from this node, and tells how each took it. */
  async test(actor: string, task?: string): Promise<{ to: string; error: string | null }[]> {
    const live = this.around.live();
    if (!live) throw new UserError("no commit is live yet, so there are no settings to test");
    const { revision } = live;
    const { smtp } = revision.settings;
    const targets = targetsFor(revision, task ?? null);
    if (targets.length === 0) throw new UserError(this.#hasChannel ? `the notify of ${task} names nobody` : NO_CHANNEL);
    const writer = new Writer(this.around, live, Date.now());
    const lead = `${actor} asked for this test. Alerts about ${task ?? "the fleet"} will reach you the same way.`;
    const letter = writer.letter({ tone: "good", subject: "Test message", heading: "Alerts work", lead, parts: [] });
    const means = { smtp, secrets: this.around.secrets, signal: this.#closing.signal };
    const tries = byChannel(targets).map((to) => deliver(messageFrom(letter, to, writer.now), means));
    const errors = new Map((await Promise.all(tries)).flat().map(({ target, reason }) => [nameOf(target), reason]));
    return targets.map(nameOf).map((to) => ({ to, error: errors.get(to) ?? null }));
  }

  /** Gives the refused messages another try, and returns how many there were. */
  async retry({ store, now }: Fleet): Promise<number> {
    const count = await retryRefused(store, now());
    this.#send();
    return count;
  }

  /** Deletes the refused messages, and returns how many there were. */
  clear({ store }: Fleet): Promise<number> {
    return deleteRefused(store, 0);
  }

  get #store() {
    const fleet = this.#at?.fleet;
    return fleet?.outage() ? undefined : fleet?.store;
  }

  #send(): void {
    if (this.#hurried) for (const sender of this.#at?.senders ?? []) void sender.loop.run();
  }

  async #pass(): Promise<number> {
    if (this.around.live() && !this.around.rehearsal) {
      if (!this.#hasChannel && !this.#warned) this.around.log.warn(NO_CHANNEL);
      this.#warned = !this.#hasChannel;
    }
    // It fails only with the database, which is reported elsewhere, and the next pass tries again.
    if (this.#at && !this.#hurried) await this.#hurry(this.#at.fleet).catch(() => {});
    await this.#callHeartbeat();
    return SECOND / 2;
  }

  /** A restart is often what mends the set-up, so nothing waits out its back-off. */
  async #hurry({ store, now }: Fleet): Promise<void> {
    const at = now();
    while ((await hurryMessages(store, this.around.node, at, HURRIED_AT_ONCE)) > 0) await setImmediate();
    this.#hurried = true;
    this.#send();
  }

  async #callHeartbeat(): Promise<void> {
    const { live, healthy, secrets, log, rehearsal } = this.around;
    const heartbeat = live()?.revision.settings.heartbeat;
    const well = !rehearsal && healthy() && this.#at?.desk.working && this.#at.fleet.view().formed;
    if (!heartbeat || !well || monotonic() - this.#called.at < heartbeat.every) return;
    const at = monotonic();
    const error = (await call(heartbeat.url, undefined, { secrets, signal: this.#closing.signal }))?.reason ?? "";
    if (error && error !== this.#called.error) log.warn(`cannot call the heartbeat URL: ${error}`);
    this.#called = { at, error };
  }
}
