import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { tempDir } from "./files.js";

/** A self-signed certificate for loopback. A Node process that is started with `env` trusts it. */
export function makeCertificate() {
  const dir = tempDir();
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=localhost";
  const rest = "-addext subjectAltName=DNS:localhost,IP:127.0.0.1 -keyout key.pem -out cert.pem";
  execFileSync("openssl", `${request} ${rest}`.split(" "), { cwd: dir, stdio: "pipe" });
  const [key, cert] = ["key.pem", "cert.pem"].map((name) => readFileSync(join(dir, name)));
  return { key, cert, env: { NODE_EXTRA_CA_CERTS: join(dir, "cert.pem") } };
}
