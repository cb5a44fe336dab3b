// Turns what is seen from moment to moment into incidents that neither open nor end on a passing glimpse.
import { SECOND } from "../base/time.js";
import { type Book, type Finding, idOf } from "./book.js";
import type { Incident } from "./model.js";

/** Nodes learn of a change at different moments. */
const CALM = 3 * SECOND;

/** Something that is wrong at this moment, and for how long it must stay so to be an incident. */
export interface Condition {
  finding: Finding;
  patience: number;
}

/** Of an incident whose condition is not seen: it is over, it is over for this reason, or there is no telling yet. */
export type Verdict = "over" | { outcome: string } | "unsure";

export interface Survey {
  conditions: Condition[];
  /** Undefined for an incident of another survey's. */
  verdict(incident: Incident): Verdict | undefined;
  /** No reminder goes out for it. */
  muted?(incident: Incident): boolean;
}

/** Follows one kind of survey over time. */
export class Review {
  #seen = new Map<string, number>();
  #gone = new Map<string, number>();

  /** Each step is small, so that the caller can store the book and let firings in between. */
  *steps(book: () => Book, survey: Survey): Generator<void> {
    const { now, incidents } = book();
    const [seen, gone] = [new Map<string, number>(), new Map<string, number>()];
    const present = new Set<string>();
    for (const { finding, patience } of survey.conditions) {
      const id = idOf(finding);
      const key = `${id} ${finding.mark}`;
      const first = Math.min(this.#seen.get(key) ?? now, now);
      seen.set(key, first);
      present.add(id);
      const known = incidents.get(id)?.mark === (finding.mark ?? null);
      if (!known && now - first >= patience) book().note({ since: first, ...finding });
      yield;
    }
    for (const incident of [...incidents.values()]) {
      const verdict = present.has(incident.id) ? "unsure" : survey.verdict(incident);
      if (verdict === "unsure") {
        if (!survey.muted?.(incident)) book().remind(incident);
      } else if (verdict) {
        const first = Math.min(this.#gone.get(incident.id) ?? now, now);
        if (now - first < CALM) gone.set(incident.id, first);
        else book().end(incident.id, verdict === "over" ? undefined : verdict.outcome);
      }
      yield;
    }
    [this.#seen, this.#gone] = [seen, gone];
  }
}
