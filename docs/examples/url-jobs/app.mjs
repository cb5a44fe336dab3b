import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

const server = createServer(async (request, response) => {
  if (request.headers["x-cron-token"] !== process.env.ROTA_SECRET_CRON_TOKEN) return response.writeHead(403).end();
  if (request.url === "/cron/invoices") {
    const { due } = await json(request);
    return response.setHeader("content-type", "application/json").end(JSON.stringify({ due, invoices: 12 }));
  }
  for (let page = 1; page <= 3; page++) {
    await sleep(100);
    response.write(`::checkpoint page ${page}\n`);
  }
  response.end("the index is rebuilt\n");
});
server.listen(process.env.PORT ?? 8080, "127.0.0.1", () => console.log(server.address().port));
