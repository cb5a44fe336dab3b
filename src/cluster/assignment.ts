// Placement, applied to the fleet as this node sees it.
import type { Revision, Task } from "../config/model.js";
import { eligible, laneId, place, scopeOn, taskOfLane } from "../reconcile/placement.js";
import type { FleetView, Member } from "./model.js";

export const isAvailable = (member: Member): boolean =>
  member.alive && member.state === "up" && !member.drained && member.commit !== null;

/** `behind`: nodes on an earlier generation than this are stood in for. */
function candidates(view: FleetView, behind: number) {
  return view.members
    .filter(isAvailable)
    .map(({ name, labels, generation }) => ({ name, labels, lagging: generation < behind }));
}

/** Changes whenever the assignment might. */
export function assignmentKey(view: FleetView, behind: number): string {
  return JSON.stringify([view.formed, candidates(view, behind)]);
}

export function assign(revision: Revision, view: FleetView, behind: number): Map<string, string> {
  const tasks = [...revision.tasks.values()].filter((task) => view.formed || task.placement.spread !== "one");
  return place(tasks, candidates(view, behind));
}

export function lanesOwnedBy(node: string, revision: Revision, owners: Map<string, string>): Map<string, Task> {
  const lanes = new Map<string, Task>();
  for (const [lane, owner] of owners) if (owner === node) lanes.set(lane, revision.tasks.get(taskOfLane(lane)) as Task);
  return lanes;
}

export function scopesOf(task: Task, view: FleetView, owners: Map<string, string>) {
  const scopes = task.placement.spread === "one" ? [""] : [...eligible(task.placement, view.members).keys()];
  return scopes.map((scope) => ({ scope, node: owners.get(laneId(task.name, scope)) ?? null }));
}

/** Events for a one-node task wait for as long as it takes. Those for one node of many wait out a restart only. */
export function isExpected(task: Task, scope: string, view: FleetView, now: number): boolean {
  const recent = (member: Member): boolean => member.alive || now - member.seenAt < member.lease;
  return scope === "" || view.members.some((member) => recent(member) && scopeOn(task.placement, member) === scope);
}
