import { once } from "node:events";
import { SMTPServer } from "smtp-server";
import { onTestFinished } from "vitest";
import { freePort } from "./network.js";
import { makeCertificate } from "./tls.js";

/**
 * A real SMTP server on loopback that lasts for one test.
 *
 * - `tls`: "none", "starttls" or "implicit". A process trusts the server when it is started with `env`.
 * - `auth`: `{ user, password }`, which it then demands. It takes them in the clear too, so that a test can see a leak.
 * - `refuse(stage, address)`: returns an SMTP code with which to refuse at "from", "to" or "data".
 * - `hang`: it accepts connections and never greets.
 *
 * `settings` is the `smtp` entry of a revision, whose password is the secret `smtp`.
 * `stop()` and `start()` make an outage, on the same port.
 */
export async function startSmtp({ tls = "none", auth = undefined, refuse = undefined, hang = false } = {}) {
  const certificate = tls === "none" ? undefined : makeCertificate();
  const messages = [];
  const logins = [];
  const verdict = (stage, address) => {
    const responseCode = refuse?.(stage, address);
    return responseCode ? Object.assign(new Error(`refused at ${stage}`), { responseCode }) : null;
  };
  const options = {
    secure: tls === "implicit",
    key: certificate?.key,
    cert: certificate?.cert,
    disabledCommands: [...(tls === "none" ? ["STARTTLS"] : []), ...(auth ? [] : ["AUTH"])],
    allowInsecureAuth: true,
    disableReverseLookup: true,
    closeTimeout: 1,
    onConnect: (_session, done) => hang || done(),
    onAuth({ username, password }, session, done) {
      logins.push({ user: username, password, secure: session.secure });
      if (username === auth.user && password === auth.password) done(null, { user: username });
      else done(new Error("wrong password"));
    },
    onMailFrom: ({ address }, _session, done) => done(verdict("from", address)),
    onRcptTo: ({ address }, _session, done) => done(verdict("to", address)),
    async onData(stream, { envelope, secure }, done) {
      const raw = Buffer.concat(await stream.toArray()).toString("latin1");
      const error = verdict("data");
      const to = envelope.rcptTo.map(({ address }) => address);
      if (!error) messages.push({ from: envelope.mailFrom.address, to, secure, raw, ...parseMail(raw) });
      done(error);
    },
  };

  let server: SMTPServer;
  const port = await freePort();
  const start = async () => {
    server = new SMTPServer(options).on("error", () => {});
    await once(server.listen(port, "127.0.0.1"), "listening");
  };
  const stop = () => new Promise((resolve) => server.close(resolve));
  await start();
  onTestFinished(stop);
  const settings = {
    host: "127.0.0.1",
    port,
    tls: tls === "none" ? "optional" : tls,
    from: "rota@example.com",
    ...(auth && { user: auth.user, password: { secret: "smtp" } }),
  };
  return { port, settings, env: certificate?.env ?? {}, messages, logins, start, stop };
}

/** `{ headers, subject, text, html }`, decoded. Header names are in lower case. */
function parseMail(raw) {
  const end = raw.indexOf("\r\n\r\n");
  const lines = raw.slice(0, end).split(/\r\n(?![ \t])/);
  const headers = Object.fromEntries(
    lines.map((line) => /^([^:]+):\s*(.*)$/s.exec(line)).map(([, name, value]) => [name.toLowerCase(), unfold(value)]),
  );
  const body = raw.slice(end + 4);
  const type = headers["content-type"] ?? "text/plain";
  const boundary = /boundary="(.*?)"/.exec(type)?.[1];
  const parts = boundary
    ? `\r\n${body}`
        .split(`\r\n--${boundary}`)
        .slice(1, -1)
        .map((part) => parseMail(part.slice(2)))
    : [{ [type.startsWith("text/html") ? "html" : "text"]: decode(body, headers["content-transfer-encoding"]) }];
  return Object.assign({}, ...parts, { headers, subject: headers.subject });
}

function unfold(value) {
  return value
    .replaceAll("\r\n", "")
    .replace(/=\?utf-8\?([bq])\?(.*?)\?=(\s+(?==\?))?/gi, (_, kind, text) =>
      /b/i.test(kind) ? decode(text, "base64") : decode(text.replaceAll("_", " "), "quoted-printable"),
    );
}

function decode(text, encoding) {
  const unquoted =
    encoding === "quoted-printable"
      ? text.replace(/=(?:\r\n|([0-9A-F]{2}))/g, (_, hex) => (hex ? String.fromCharCode(Number(`0x${hex}`)) : ""))
      : text;
  return Buffer.from(unquoted, encoding === "base64" ? "base64" : "latin1")
    .toString()
    .replaceAll("\r\n", "\n");
}
