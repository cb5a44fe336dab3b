// Placement says which node should try each lane. It need not be agreed on: the database says who got a firing.
import type { Placement, Task } from "../config/model.js";

export interface Labelled {
  name: string;
  labels: Record<string, string>;
}

export interface Candidate extends Labelled {
  /** It is on an older revision, so it may refuse the task or not know it. */
  lagging: boolean;
}

export const laneId = (task: string, scope: string): string => `${task}/${scope}`;
export const taskOfLane = (lane: string): string => lane.slice(0, lane.indexOf("/"));

export function matches(placement: Placement, node: Labelled): boolean {
  return Object.entries(placement.labels).every(([key, values]) => values.includes(node.labels[key] as string));
}

/** The scope in which a node would run a task, or undefined if it may not. */
export function scopeOn(placement: Placement, node: Labelled): string | undefined {
  const { spread } = placement;
  if (!matches(placement, node)) return undefined;
  if (spread === "one") return "";
  if (spread === "all") return node.name;
  return Object.hasOwn(node.labels, spread.per) ? `${spread.per}=${node.labels[spread.per]}` : undefined;
}

/** Whether a scope is of the kind that this placement makes. */
export function isScopeOf({ spread }: Placement, scope: string): boolean {
  if (spread === "one") return scope === "";
  return spread === "all" ? scope !== "" && !scope.includes("=") : scope.startsWith(`${spread.per}=`);
}

/** The nodes that may run a task, by scope. A one-node task has its scope even when no node matches. */
export function eligible<Node extends Labelled>(placement: Placement, nodes: readonly Node[]): Map<string, Node[]> {
  const scopes = new Map<string, Node[]>(placement.spread === "one" ? [["", []]] : []);
  for (const node of nodes) {
    const scope = scopeOn(placement, node);
    if (scope !== undefined && !scopes.get(scope)?.push(node)) scopes.set(scope, [node]);
  }
  return scopes;
}

function mix(value: number): number {
  let bits = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return (bits ^ (bits >>> 16)) >>> 0;
}

/** FNV-1a, mixed so that names which differ in one character land far apart. */
export function hashText(text: string): number {
  let bits = 0x811c9dc5;
  for (let index = 0; index < text.length; index++) bits = Math.imul(bits ^ text.charCodeAt(index), 0x01000193);
  return mix(bits);
}

/** Rendezvous hashing with a load bound: each lane takes its favourite among the nodes that still have room. */
function share(lanes: string[], nodes: Candidate[], owners: Map<string, string>): void {
  const room = Math.ceil(lanes.length / nodes.length);
  const seats = nodes.map((node) => ({ node, seed: hashText(node.name), load: 0 }));
  type Seat = (typeof seats)[number];
  const favourite = (hash: number, allowed: (seat: Seat) => boolean): Seat | undefined => {
    let best: Seat | undefined;
    let bestScore = -1;
    for (const seat of seats) {
      const score = mix(hash ^ seat.seed);
      if (score > bestScore && allowed(seat)) [best, bestScore] = [seat, score];
    }
    return best;
  };
  const hashed = lanes.map((lane) => ({ lane, hash: hashText(lane) }));
  for (const { lane, hash } of hashed.sort((a, b) => a.hash - b.hash || (a.lane < b.lane ? -1 : 1))) {
    const seat = favourite(hash, ({ load }) => load < room) as Seat;
    seat.load++;
    const standIn = seat.node.lagging ? favourite(hash, ({ node }) => !node.lagging) : undefined;
    owners.set(lane, (standIn ?? seat).node.name);
  }
}

/** The node that fires each lane. Lanes that no node can take are left out. */
export function place(tasks: Iterable<Task>, nodes: readonly Candidate[]): Map<string, string> {
  // Lanes that the same nodes may run are shared out together.
  const groups = new Map<string, { nodes: Candidate[]; lanes: string[] }>();
  const byPlacement = new Map<string, { scope: string; lanes: string[] }[]>();
  const groupsOf = (placement: Placement) =>
    [...eligible(placement, nodes)].map(([scope, able]) => {
      const key = JSON.stringify(able.map((node) => node.name));
      const group = groups.get(key) ?? { nodes: able, lanes: [] };
      groups.set(key, group);
      return { scope, lanes: group.lanes };
    });
  for (const task of tasks) {
    const key = JSON.stringify(task.placement);
    const found = byPlacement.get(key) ?? groupsOf(task.placement);
    byPlacement.set(key, found);
    for (const { scope, lanes } of found) lanes.push(laneId(task.name, scope));
  }
  const owners = new Map<string, string>();
  for (const group of groups.values()) if (group.nodes.length > 0) share(group.lanes, group.nodes, owners);
  return owners;
}
