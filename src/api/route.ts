// How a route is declared, and what every route may ask of the agent.

import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { shortCommit } from "../base/commit.js";
import { NotFoundError, UserError } from "../base/errors.js";
import type { Task } from "../config/model.js";
import type { Access, Caller } from "./access.js";
import type { AgentContext, FleetContext } from "./context.js";
import { name, object, type Schema } from "./schema.js";
import { error } from "./shapes.js";
import type { Identity } from "./types.js";

export interface Api {
  app: FastifyInstance;
  agent: AgentContext;
  access: Access;
  /** Where people reach this agent. */
  url(): string;
}

/** `open` routes take no token: they reveal nothing, or check a secret of their own. */
export type Need = Identity["role"] | "open";

declare module "fastify" {
  interface FastifyContextConfig {
    need?: Need;
  }
  interface FastifyRequest {
    caller: Caller;
  }
}

export class HttpError extends UserError {
  constructor(
    readonly statusCode: number,
    message: string,
  ) {
    super(message);
  }
}

type Params<Path> = Path extends `${string}:${infer Name}`
  ? Record<Name extends `${infer First}/${string}` ? First : Name, string>
  : unknown;

interface Route<Path, Query, Body, Answer> {
  method: "GET" | "POST" | "DELETE";
  path: Path;
  summary: string;
  need: Need;
  query?: Schema<Query>;
  body?: Schema<Body>;
  answer: Schema<Answer>;
  /** Of a success; 200 unless given. */
  status?: number;
  /** In bytes; 1 MB unless given. */
  bodyLimit?: number;
  handle(
    request: FastifyRequest & { params: Params<Path>; query: Query; body: Body },
    reply: FastifyReply,
  ): NoInfer<Answer> | Promise<NoInfer<Answer>>;
}

export function route<Path extends string, Query, Body, Answer>(
  { app }: Pick<Api, "app">,
  {
    method,
    path,
    summary,
    need,
    query,
    body,
    answer,
    status = 200,
    bodyLimit,
    handle,
  }: Route<Path, Query, Body, Answer>,
): void {
  const param = /:(\w+)/.exec(path)?.[1];
  app.route({
    method,
    url: path,
    bodyLimit,
    config: { need },
    schema: {
      summary,
      security: need === "open" ? [] : [{ token: [need] }],
      ...(param && { params: object({ [param]: name }) }),
      ...(query && { querystring: query }),
      ...(body && { body }),
      response: { [status]: { description: summary, ...answer }, default: { description: "A refusal", ...error } },
    },
    preValidation: async (request) => {
      if (body) request.body ??= {};
    },
    handler: async (request, reply) => handle(request as Parameters<typeof handle>[0], reply.code(status)),
  });
}

/** The fleet, or a quick refusal when its database cannot be asked. */
export function fleetOf(agent: AgentContext): FleetContext {
  if (agent.mode === "remote") {
    throw new UserError(`${agent.node} is in remote mode: it fires nothing and keeps no history. Ask the task server.`);
  }
  const fleet = agent.fleet();
  if (!fleet) throw new HttpError(503, `${agent.node} has not joined its database yet. See \`rota status\`.`);
  const outage = fleet.outage();
  if (outage) throw new HttpError(503, `the database cannot be reached: ${outage.message}`);
  return fleet;
}

export const nowOf = (agent: AgentContext): number => agent.fleet()?.now() ?? Date.now();

export const findTask = (agent: AgentContext, name: string): Task | undefined =>
  agent.checkout()?.revision.tasks.get(name);

export function noSuchTask(agent: AgentContext, name: string): NotFoundError {
  const { rejected } = agent.following();
  const hint = rejected ? `; commit ${shortCommit(rejected.commit)} was rejected, see \`rota status\`` : "";
  // Naming the commit is the clue for someone whose task is not committed or pushed yet.
  const live = agent.checkout()?.commit;
  return new NotFoundError(`there is no task "${name}"${live ? ` in commit ${shortCommit(live)}` : ""}${hint}`);
}

export function taskOf(agent: AgentContext, name: string): Task {
  const task = findTask(agent, name);
  if (!task) throw noSuchTask(agent, name);
  return task;
}
