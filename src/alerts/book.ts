// The open incidents, and what their changes mean that people must be told. It reads no clock and no database.
import { DAY } from "../base/time.js";
import type { Revision } from "../config/model.js";
import type { Tidings } from "../store/notices.js";
import type { Incident, Kind, Notice } from "./model.js";
import { destinationOf, targetsFor } from "./targets.js";

/** An error can be as long as a task likes. */
const LONGEST_REASON = 2000;

export const incidentId = (kind: Kind, task: string | null, scope: string): string => `${kind}:${task ?? ""}/${scope}`;

export type Finding = Pick<Incident, "kind" | "reason"> & Partial<Omit<Incident, "id" | "toldAt" | "audience">>;

export const idOf = ({ kind, task = null, scope = "" }: Finding): string => incidentId(kind, task, scope);

export const clip = (text: string, most: number): string => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

export function incidentFrom(finding: Finding, now: number, old?: Incident): Incident {
  const blank = { task: null, scope: "", lastAt: now, count: 1, runId: null, mark: null };
  const { since = finding.since ?? now, toldAt = null, audience = "" } = old ?? {};
  const reason = clip(finding.reason, LONGEST_REASON);
  return { ...blank, ...finding, id: idOf(finding), reason, since, toldAt, audience };
}

export function noticeOf({ toldAt, audience, ...incident }: Incident, event: Notice["event"], at: number): Notice {
  return { ...incident, event, at };
}

export class Book {
  /** To store. Null for an incident that has ended. */
  readonly changes = new Map<string, Incident | null>();
  readonly tidings = new Map<string, Tidings>();

  /** `incidents` is changed in place. */
  constructor(
    readonly incidents: Map<string, Incident>,
    readonly revision: Revision,
    readonly now: number,
  ) {}

  /** Opens an incident or brings it up to date. People hear of it once, from when it is first `serious`. */
  note(finding: Finding, serious = true): void {
    const old = this.incidents.get(idOf(finding));
    const incident = incidentFrom(finding, this.now, old);
    this.#put(incident);
    if (serious && (incident.toldAt === null || incident.mark !== old?.mark)) this.#tell(incident, "opened");
  }

  end(id: string, outcome?: string): void {
    const incident = this.incidents.get(id);
    if (!incident) return;
    this.incidents.delete(id);
    this.changes.set(id, null);
    if (incident.toldAt === null) return;
    const ending = JSON.stringify({ ...noticeOf(incident, "ended", this.now), outcome });
    this.tidings.set(id, { incident: id, to: [], ...this.tidings.get(id), ending });
  }

  /** Reminds everyone after a day. Someone who was added to `notify` meanwhile hears at once. */
  remind(incident: Incident): void {
    if (incident.toldAt === null) return;
    if (Math.abs(this.now - incident.toldAt) >= DAY) this.#tell(incident, "reminder");
    else this.#tell(incident, "opened", incident.audience);
  }

  #put(incident: Incident): void {
    this.incidents.set(incident.id, incident);
    this.changes.set(incident.id, incident);
  }

  #tell(incident: Incident, event: Notice["event"], except?: string): void {
    const all = targetsFor(this.revision, incident.task).map(destinationOf);
    const to = all.filter(({ id }) => !except?.includes(id));
    if (except !== undefined && to.length === 0) return;
    const toldAt = except ? incident.toldAt : this.now;
    this.#put({ ...incident, toldAt, audience: all.map(({ id }) => id).join() });
    const problem = JSON.stringify(noticeOf(incident, event, this.now));
    this.tidings.set(incident.id, { incident: incident.id, to, problem });
  }
}
