// Signing in to the dashboard.
import { bearerOf, type Caller } from "../access.js";
import { type Api, HttpError, route } from "../route.js";
import { object, options, text } from "../schema.js";
import * as shapes from "../shapes.js";

/** The code is in the fragment, which browsers send to no server, so it reaches no proxy's log. */
export function signInLink(api: Api, caller?: Caller): string {
  return `${api.url()}/#code=${api.access.newCode(caller)}`;
}

export function sessionRoutes(api: Api): void {
  route(api, {
    method: "GET",
    path: "/api/v1/session",
    summary: "Who is asking",
    need: "viewer",
    answer: shapes.identity,
    handle: ({ caller: { name, role } }) => ({ name, role }),
  });
  route(api, {
    method: "POST",
    path: "/api/v1/session",
    summary: "Trade a token, or the code of a sign-in link, for a session cookie; needs X-Requested-With",
    need: "open",
    body: options({ token: text(), code: text() }),
    answer: shapes.identity,
    handle: (request, reply) => {
      const { caller, cookie } = api.access.signIn(request, request.body);
      reply.header("set-cookie", cookie);
      return { name: caller.name, role: caller.role };
    },
  });
  route(api, {
    method: "DELETE",
    path: "/api/v1/session",
    summary: "Sign out",
    need: "viewer",
    answer: shapes.done,
    handle: (request, reply) => {
      reply.header("set-cookie", api.access.signOut(request));
      return { ok: true };
    },
  });
  route(api, {
    method: "POST",
    path: "/api/v1/session/link",
    summary: "A link that signs in once, with the rights of the token that asks",
    need: "viewer",
    answer: object({ url: text() }),
    handle: (request) => {
      // Otherwise a session could renew itself for ever.
      if (!bearerOf(request)) throw new HttpError(403, "only a token can make a sign-in link");
      return { url: signInLink(api, request.caller) };
    },
  });
}
