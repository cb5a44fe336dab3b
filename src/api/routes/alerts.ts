import { targetsIn } from "../../alerts/message.js";
import { nameOf } from "../../alerts/targets.js";
import { titleOf } from "../../alerts/wording.js";
import { iso } from "../../base/time.js";
import * as shapes from "../alert-shapes.js";
import { isoOrNull } from "../present.js";
import { type Api, fleetOf, route, taskOf } from "../route.js";
import { integer, list, name, object, options, paging } from "../schema.js";

const LISTED = 100;

export function alertRoutes(api: Api): void {
  const { agent } = api;
  // These also work during an outage of the database, which `fleetOf` refuses.
  const alerts = () => (agent.fleet() ?? fleetOf(agent)).alerts;

  route(api, {
    method: "GET",
    path: "/api/v1/alerts",
    summary: "Open incidents, and the messages that are not sent yet or were refused",
    need: "viewer",
    query: options({ limit: { ...paging.limit, description: `Of each list; ${LISTED} unless given.` } }),
    answer: shapes.alerts,
    handle: async ({ query: { limit = LISTED } }) => {
      const { incidents, messages } = await alerts().list(limit);
      return {
        summary: await alerts().summary(),
        incidents: incidents.map((incident) => {
          const { kind, task, scope, reason, count, runId, since } = incident;
          return { kind, title: titleOf(incident), task, scope, reason, count, run: runId, since: iso(since) };
        }),
        outbox: messages.slice(0, limit).map((message) => ({
          id: message.messageId,
          state: message.dueAt === null ? ("refused" as const) : ("waiting" as const),
          to: targetsIn(message).map(nameOf),
          subject: message.subject,
          createdAt: iso(message.createdAt),
          nextTryAt: isoOrNull(message.dueAt),
          tries: message.tries,
          error: message.error,
        })),
      };
    },
  });
  route(api, {
    method: "POST",
    path: "/api/v1/alerts/test",
    summary: "Send a test message from this node to the fleet's recipients, or to a task's",
    need: "operator",
    body: options({ task: name }),
    answer: list(shapes.trial),
    handle: ({ body: { task }, caller }) => alerts().test(caller.name, task && taskOf(agent, task).name),
  });
  const actions = { retry: "Try the refused messages again", clear: "Delete the refused messages" } as const;
  for (const action of ["retry", "clear"] as const) {
    route(api, {
      method: "POST",
      path: `/api/v1/alerts/${action}`,
      summary: actions[action],
      need: "operator",
      answer: object({ count: integer("How many there were.") }),
      handle: async () => ({ count: await alerts()[action](fleetOf(agent)) }),
    });
  }
}
