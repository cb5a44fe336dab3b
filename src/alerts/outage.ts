// Tells of a lost database. These messages cannot wait in that database, so they wait in a file on this node.
import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { writeDurably } from "../base/durable.js";
import { ifMissing, messageOf } from "../base/errors.js";
import { Loop } from "../base/loop.js";
import { DAY, MINUTE, SECOND } from "../base/time.js";
import type { Smtp } from "../config/model.js";
import { incidentFrom, noticeOf } from "./book.js";
import { ranked } from "./desk.js";
import { RESTART } from "./fleet-survey.js";
import { Writer } from "./letters.js";
import { attempt, byChannel, type Message, messageFrom, newMessageId } from "./message.js";
import type { Fleet, Incident, Notice, Surroundings, Target } from "./model.js";
import { targetsFor } from "./targets.js";

/** The first node may have gone down with the database, and nobody can ask. So the second speaks up after this. */
const SECOND_NODE = 10 * MINUTE;
const NOT_JOINED = "the agent has been waiting for it since it started, and its log says why";

/** With the settings, since an agent that starts during an outage has no revision until it is over. */
interface Kept {
  open?: { incident: Incident; key: string; targets: Target[] };
  /** Whom to tell of the next outage, and how many nodes come before this one in doing so. */
  plan?: { targets: Target[]; smtp?: Smtp; patience: number; rank: number };
  messages: Message[];
}

export class OutageWatch {
  readonly loop = new Loop(() => this.#pass());
  #kept: Kept = { messages: [] };
  #saved = JSON.stringify(this.#kept);
  #startedAt = 0;

  constructor(
    private readonly around: Surroundings,
    private readonly fleet: () => Fleet | undefined,
    private readonly file: string,
    private readonly signal: AbortSignal,
  ) {}

  get incident(): Incident | undefined {
    return this.#kept.open?.incident;
  }

  get messages(): Message[] {
    return this.#kept.messages;
  }

  async start(): Promise<void> {
    this.#saved = (await readFile(this.file, "utf8").catch(ifMissing)) ?? this.#saved;
    this.#kept = JSON.parse(this.#saved);
    for (const message of this.messages) message.dueAt = message.createdAt;
    this.#startedAt = Date.now();
    void this.loop.run();
  }

  readonly #now = (): number => this.fleet()?.now() ?? Date.now();

  async #pass(): Promise<number> {
    await this.#look();
    await this.#save();
    const { secrets, log, rehearsal } = this.around;
    const means = { smtp: this.#kept.plan?.smtp, secrets, log, rehearsal, signal: this.signal, now: this.#now };
    const unsent = new Set<string | null>(this.messages.map(({ messageId }) => messageId));
    const tries = this.messages.map((message) =>
      (message.dueAt ?? 0) > this.#now() || unsent.has(message.inReplyTo) ? [message] : attempt(message, means),
    );
    this.#kept.messages = (await Promise.all(tries)).flat().filter(({ dueAt }) => dueAt !== null);
    await this.#save();
    return SECOND;
  }

  async #look(): Promise<void> {
    const { node, live } = this.around;
    const [fleet, revision] = [this.fleet(), live()?.revision];
    if (fleet && revision) {
      const { smtp, cluster } = revision.settings;
      const [patience, rank] = [Math.min(cluster.lease, MINUTE), ranked(fleet.view()).indexOf(node)];
      this.#kept.plan = { targets: targetsFor(revision, null), smtp, patience, rank };
    }
    const outage = fleet ? fleet.outage() : { message: NOT_JOINED, since: this.#startedAt };
    const { open, plan } = this.#kept;
    if (open && !outage) {
      await this.#tell("ended");
      this.#kept.open = undefined;
    } else if (open) {
      if (this.#now() - (open.incident.toldAt ?? 0) >= DAY) await this.#tell("reminder");
    } else if (outage && plan) {
      // After a reboot, the database may simply be slower to start than the agent.
      const wait = [fleet ? plan.patience : RESTART, SECOND_NODE][plan.rank];
      if (wait === undefined || this.#now() - outage.since < wait) return;
      // The same on nodes that lost it together, and different for the next outage that is told of.
      const agents = fleet?.view().members.map(({ incarnation }) => incarnation) ?? node;
      const key = createHash("sha256")
        .update(`${agents} ${Math.floor(outage.since / plan.patience)}`)
        .digest("hex");
      const finding = { kind: "database", reason: `From ${node}: ${outage.message}` } as const;
      const incident = incidentFrom({ ...finding, since: outage.since }, this.#now());
      this.#kept.open = { incident, key: key.slice(0, 32), targets: plan.targets };
      await this.#tell("opened");
    }
  }

  async #tell(event: Notice["event"]): Promise<void> {
    const { incident, key, targets } = this.#kept.open as NonNullable<Kept["open"]>;
    const now = this.#now();
    const letter = await new Writer(this.around, this.around.live(), now).about([noticeOf(incident, event, now)]);
    incident.toldAt = now;
    const day = event === "reminder" ? Math.floor((now - incident.since) / DAY) : "";
    for (const [index, to] of byChannel(targets).entries()) {
      const threads = event === "opened" ? [] : [newMessageId(`${key}.${index}.opened`)];
      this.messages.push(messageFrom(letter, to, now, threads, newMessageId(`${key}.${index}.${event}${day}`)));
    }
  }

  async #save(): Promise<void> {
    const text = JSON.stringify(this.#kept);
    if (text === this.#saved) return;
    this.#saved = text;
    // A full disk may be the very reason for the outage. The messages still go out from memory.
    await writeDurably(this.file, text).catch((error) =>
      this.around.log.warn(`cannot keep alerts on the disk: ${messageOf(error)}`),
    );
  }
}
