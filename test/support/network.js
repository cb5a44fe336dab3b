import { once } from "node:events";
import { connect, createServer } from "node:net";

async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

export async function freePort() {
  const server = createServer();
  const port = await listen(server);
  await once(server.close(), "close");
  return port;
}

/**
 * A TCP proxy to a local port, whose link can be broken: `cut` resets connections, `stall` lets nothing through and
 * says nothing. `onRequest` may look at what a client sends, and return true to pass it on but lose the reply.
 */
export async function startProxy(target) {
  const sockets = new Set();
  let state = "open";
  const server = createServer((client) => {
    if (state === "cut") return client.destroy();
    const upstream = connect(target, "127.0.0.1");
    let loseReply = false;
    client.on("data", (bytes) => {
      loseReply ||= Boolean(proxy.onRequest?.(bytes));
      upstream.write(bytes);
    });
    upstream.on("data", (bytes) => (loseReply ? client.destroy() : client.write(bytes)));
    for (const [socket, other] of [
      [client, upstream],
      [upstream, client],
    ]) {
      sockets.add(socket.setNoDelay());
      if (state === "stalled") socket.pause();
      socket.on("error", () => {});
      socket.on("close", () => {
        sockets.delete(socket);
        other.destroy();
      });
    }
  });
  const set = (next, change) => () => {
    state = next;
    sockets.forEach(change);
  };
  const proxy = {
    port: await listen(server),
    onRequest: undefined,
    /** A URL of the target, changed to go through the proxy. */
    route: (url) => url.replace(`:${target}/`, `:${proxy.port}/`),
    cut: set("cut", (socket) => socket.destroy()),
    stall: set("stalled", (socket) => socket.pause()),
    mend: set("open", (socket) => socket.resume()),
    close() {
      proxy.cut();
      server.close();
    },
  };
  return proxy;
}
