import type { Mode } from "../api/context.js";

/** The flags of `rota agent` and `rota dev`, checked and with their defaults. */
export interface AgentOptions {
  /** A git repository, or for `rota dev` a working tree. */
  source: { repo: string; branch?: string; path: string; allowedSigners?: string } | { dir: string };
  environment?: string;
  poll: number;
  node: string;
  labels: Record<string, string>;
  mode: Mode;
  database?: string;
  stateDir: string;
  listen: { host: string; port: number; tls?: { cert: string; key: string }; publicUrl?: string };
  secretsDir?: string;
  concurrency: number;
  /** How long a stopping agent waits for its runs. */
  drain?: number;
  dispatchSecret?: string;
  rebind: boolean;
}
