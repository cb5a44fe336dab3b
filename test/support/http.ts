import { createServer } from "node:http";
import { onTestFinished } from "vitest";

/** Serves a plain `node:http` handler on loopback for one test, and returns its URL. */
export async function listen(handler) {
  const server = createServer(handler);
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  const close = () => new Promise((resolve) => server.close(resolve).closeAllConnections());
  onTestFinished(close);
  return { url: `http://127.0.0.1:${server.address().port}`, port: server.address().port, close };
}

/** A web server that keeps every request as `{ method, url, headers, body }` and then calls `answer`. */
export async function startHttp(answer = (_request, response) => response.end()) {
  const requests = [];
  const server = await listen(async (incoming, response) => {
    const body = Buffer.concat(await incoming.toArray()).toString();
    const request = { method: incoming.method, url: incoming.url, headers: incoming.headers, body };
    requests.push(request);
    answer(request, response);
  });
  return { ...server, requests };
}
