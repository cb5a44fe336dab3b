// Who is asking: tokens, and the dashboard's sessions and one-time sign-in codes.

import { randomBytes } from "node:crypto";
import type { FastifyRequest } from "fastify";
import { sha256 } from "../base/digest.js";
import { DAY, MINUTE } from "../base/time.js";
import { monotonic } from "../base/timer.js";
import type { AgentContext } from "./context.js";
import { HttpError } from "./route.js";
import type { Identity } from "./types.js";

const SESSION_LIFE = 7 * DAY;
const CODE_LIFE = 15 * MINUTE;
const TICKETS_PER_TOKEN = 1000;

/** Stands for a token. It is looked up afresh on each use, so it ends when the token is revoked. */
interface Grant {
  hash: string;
  /** The operating system's user who holds the local token. */
  user?: string;
}

export interface Caller extends Identity {
  grant: Grant;
}

/** Node reads each byte of a header as a character. */
export function headerOf(request: FastifyRequest, name: string): string {
  return Buffer.from(String(request.headers[name] ?? ""), "latin1").toString();
}

export function bearerOf(request: FastifyRequest): string | undefined {
  return /^Bearer +(.+)$/is.exec(headerOf(request, "authorization"))?.[1];
}

/** Random texts that stand for a grant for a while. Each is good only for the `place` it was issued for. */
class Tickets {
  readonly #issued = new Map<string, Grant & { expires: number }>();

  constructor(private readonly life: number) {}

  issue(grant: Grant, place = ""): string {
    let held = 0;
    for (const [key, other] of [...this.#issued].reverse()) {
      if (other.expires < monotonic() || (other.hash === grant.hash && ++held >= TICKETS_PER_TOKEN)) {
        this.#issued.delete(key);
      }
    }
    const ticket = randomBytes(24).toString("base64url");
    this.#issued.set(sha256(`${ticket} ${place}`), { ...grant, expires: monotonic() + this.life });
    return ticket;
  }

  find(ticket: string, place = ""): Grant | undefined {
    const found = this.#issued.get(sha256(`${ticket} ${place}`));
    return found && found.expires >= monotonic() ? found : undefined;
  }

  end(ticket: string, place = ""): void {
    this.#issued.delete(sha256(`${ticket} ${place}`));
  }
}

// Browsers share cookies between the ports of a host, and two agents must not overwrite each other's.
const cookieName = (request: FastifyRequest): string => `rota_${sha256(request.host).slice(0, 8)}`;

function sessionOf(request: FastifyRequest): string {
  return new RegExp(`(?:^|; *)${cookieName(request)}=([\\w-]+)`).exec(request.headers.cookie ?? "")?.[1] ?? "";
}

/** With no `Path`, the browser keeps the cookie to the API's folder, wherever a proxy has mounted that. */
function cookie(request: FastifyRequest, value: string, life: number): string {
  const secure = request.protocol === "https" || request.headers.origin?.startsWith("https:");
  return `${cookieName(request)}=${value}; Max-Age=${life / 1000}; HttpOnly; SameSite=Strict${secure ? "; Secure" : ""}`;
}

/** A page on another origin cannot add a header without a preflight request, which is never granted. */
function refuseOtherSites(request: FastifyRequest): void {
  const site = request.headers["sec-fetch-site"];
  const reads = request.method === "GET" || request.method === "HEAD";
  if (site === "cross-site" || site === "same-site" || !(reads || request.headers["x-requested-with"])) {
    throw new HttpError(403, "a session works only from the dashboard's own pages, which send X-Requested-With");
  }
}

export class Access {
  readonly #sessions = new Tickets(SESSION_LIFE);
  readonly #codes = new Tickets(CODE_LIFE);
  readonly #local: string;

  constructor(private readonly agent: AgentContext) {
    this.#local = sha256(agent.localToken);
  }

  #caller(grant: Grant | undefined): Caller | undefined {
    if (!grant) return undefined;
    if (grant.hash === this.#local) {
      return { name: grant.user ? `${grant.user} (local)` : "local", role: "operator", grant };
    }
    const declared = this.agent.checkout()?.revision.settings.access;
    const entry = declared?.find(({ tokenSha256 }) => tokenSha256.toLowerCase() === grant.hash);
    return entry && { name: entry.name, role: entry.role, grant };
  }

  identify(request: FastifyRequest): Caller {
    const token = bearerOf(request);
    if (token !== undefined) {
      const user = headerOf(request, "x-rota-user").slice(0, 64) || undefined;
      const caller = this.#caller({ hash: sha256(token), user });
      if (!caller) throw new HttpError(401, "the token is not known: it is mistyped, revoked or not yet committed");
      return caller;
    }
    // A session is tied to the host name it began under, so a name rebound to this address gains nothing.
    const caller = this.#caller(this.#sessions.find(sessionOf(request), request.host));
    if (!caller) throw new HttpError(401, "this needs a token: send `Authorization: Bearer TOKEN`, or sign in");
    refuseOtherSites(request);
    return caller;
  }

  /** Signs in once, with the rights of the caller or else of the local token. */
  newCode(caller?: Caller): string {
    return this.#codes.issue(caller?.grant ?? { hash: this.#local });
  }

  signIn(request: FastifyRequest, { token, code = "" }: { token?: string; code?: string }) {
    refuseOtherSites(request);
    const caller = this.#caller(token ? { hash: sha256(token.trim()) } : this.#codes.find(code));
    this.#codes.end(code);
    if (!caller) {
      const spent = "the sign-in link was used or has expired; `rota dashboard` prints a new one";
      throw new HttpError(401, code ? spent : "the token is not known");
    }
    return { caller, cookie: cookie(request, this.#sessions.issue(caller.grant, request.host), SESSION_LIFE) };
  }

  /** Returns the cookie that clears the session's. */
  signOut(request: FastifyRequest): string {
    this.#sessions.end(sessionOf(request), request.host);
    return cookie(request, "", 0);
  }
}
