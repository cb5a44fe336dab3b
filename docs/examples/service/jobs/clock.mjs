import { once } from "node:events";
import { createServer } from "node:http";

export default async function serve(ctx) {
  const server = createServer((_request, response) => response.end(`${new Date().toISOString()} on ${ctx.node}\n`));
  // The signal closes the server, which lets the requests in progress finish.
  server.listen({ host: "127.0.0.1", port: ctx.with.port, signal: ctx.signal });
  await once(server, "listening");
  ctx.log(`listening on http://127.0.0.1:${server.address().port}`);
  await once(server, "close");
  ctx.log("closed");
}
