// Servers that are down, hung or unwilling.
import { createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startAgent } from "../support/agent.js";
import { startHttp } from "../support/http.js";
import { makeRepo } from "../support/repo.js";
import { startSmtp } from "../support/smtp.js";
import { EVERY_SECOND, evidence, more, taskFiles } from "../support/tasks.js";
import { CANARY, mailAbout, mailing, OPS } from "./support.js";

const outbox = async (agent) => (await agent.json("alerts")).outbox;

test("a mail outlives a server that is down and an agent that is killed", async () => {
  const smtp = await startSmtp();
  await smtp.stop();
  const repo = makeRepo(taskFiles(CANARY, mailing(smtp)));
  const first = await startAgent(repo);
  await first.cli("run", "canary");
  await expect
    .poll(() => outbox(first))
    .toMatchObject([{ state: "waiting", error: expect.stringContaining("ECONNREFUSED") }]);
  const [{ id }] = await outbox(first);
  await first.stop("SIGKILL");

  await smtp.start();
  const agent = await startAgent(repo, { stateDir: first.stateDir });
  expect((await mailAbout(smtp, "canary failed")).headers["message-id"]).toBe(id);
  await expect.poll(() => outbox(agent)).toEqual([]);
  expect(agent.output()).toMatch(/sent .*canary failed.* to ops@example.com/);
  expect(smtp.messages).toHaveLength(1);
});

test("a hung mail server delays no run, no webhook and no shutdown", async () => {
  const [smtp, hook] = [await startSmtp({ hang: true }), await startHttp()];
  const { mark, marks } = evidence();
  const tasks = { tick: { triggers: EVERY_SECOND, run: mark("tick") }, ...CANARY };
  const agent = await startAgent(
    makeRepo(taskFiles(tasks, mailing(smtp, { notify: { email: OPS, webhook: hook.url } }))),
  );
  await agent.cli("run", "canary");
  await expect.poll(() => hook.requests.length).toBe(1);
  await more(() => marks("tick"), 4);
  // The first try is still hanging.
  await expect.poll(() => outbox(agent)).toMatchObject([{ to: [OPS], tries: 0 }]);
  expect(await agent.stop()).toBe(0);
});

test("a permanent refusal is kept and shown, blocks nothing else, and can be tried again", async () => {
  let gone = "gone@example.com";
  const smtp = await startSmtp({ refuse: (stage, address) => (stage === "to" && address === gone ? 550 : undefined) });
  const settings = mailing(smtp, { notify: { email: [gone, OPS] } });
  const agent = await startAgent(makeRepo(taskFiles({ job: { run: "exit 1" }, ...CANARY }, settings)));
  await agent.cli("run", "job");
  expect((await mailAbout(smtp, "job failed")).to).toEqual([OPS]);
  await expect
    .poll(() => outbox(agent))
    .toMatchObject([{ state: "refused", to: [gone], error: expect.stringContaining("550") }]);
  expect((await agent.cli("status")).stdout).toContain("refused for good: 1");
  expect(await agent.cli("alerts", "test")).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/^Not sent to gone@example.com: .*550.*\nSent to ops@example.com.\n$/),
  });

  await agent.cli("run", "canary");
  await mailAbout(smtp, "canary failed");
  await expect.poll(() => outbox(agent)).toMatchObject([{ state: "refused" }, { state: "refused" }]);
  gone = "";
  expect(await agent.json("alerts", "retry")).toEqual({ count: 2 });
  await expect.poll(() => smtp.messages.filter(({ to }) => to.join() === "gone@example.com")).toHaveLength(2);
  await expect.poll(() => outbox(agent)).toEqual([]);
});

test("a webhook that is gone is given up, and its message can be cleared", async () => {
  const hook = await startHttp((_request, response) => response.writeHead(404).end("no_service"));
  const agent = await startAgent(makeRepo(taskFiles(CANARY, { notify: { webhook: `${hook.url}/hook` } })));
  await agent.cli("run", "canary");
  await expect.poll(() => outbox(agent)).toMatchObject([{ state: "refused", error: "HTTP 404 no_service" }]);
  expect(await agent.json("alerts", "clear")).toEqual({ count: 1 });
  expect(await outbox(agent)).toEqual([]);
});

test("a webhook is retried, cannot ping or link, and its secret URL is neither stored nor shown", async () => {
  let status = 503;
  const hook = await startHttp(({ url }, response) => response.writeHead(status).end(`Cannot POST ${url}`));
  const job = { run: "echo '<!channel> @here <https://example.com|click> & co'; exit 1" };
  const viewer = { name: "guest", role: "viewer", tokenSha256: createHash("sha256").update("guest").digest("hex") };
  const repo = makeRepo(taskFiles({ job }, { notify: { webhook: { secret: "chat" } }, access: [viewer] }));
  const agent = await startAgent(repo, { env: { ROTA_SECRET_CHAT: `${hook.url}/services/very-private` } });
  await agent.cli("run", "job");
  await expect
    .poll(() => outbox(agent))
    .toMatchObject([{ to: ["webhook (secret chat)"], error: expect.stringContaining("HTTP 503") }]);
  const files = readdirSync(agent.stateDir, { withFileTypes: true }).filter((entry) => entry.isFile());
  const stored = files.map(({ name }) => readFileSync(join(agent.stateDir, name), "latin1")).join();
  expect(stored).toContain("HTTP 503");
  expect(stored + agent.output()).not.toContain("very-private");

  status = 200;
  await expect.poll(() => outbox(agent)).toEqual([]);
  expect(new Set(hook.requests.map(({ body }) => body)).size).toBe(1);
  const { text, blocks, rota } = JSON.parse(hook.requests[0].body);
  expect(text).toContain("&lt;!channel&gt; @\u200bhere &lt;https://example.com|click&gt; &amp; co");
  expect(JSON.stringify([text, blocks])).not.toMatch(/[<>]|mrkdwn/);
  expect(rota.incidents).toMatchObject([{ event: "opened", kind: "failing", task: "job" }]);

  const asGuest = (path, method) =>
    agent.request(`/api/v1/${path}`, { method, headers: { authorization: "Bearer guest" } });
  expect((await asGuest("alerts", "GET")).status).toBe(200);
  expect((await asGuest("alerts/test", "POST")).status).toBe(403);
  expect(await agent.cli("alerts", "test", "job")).toMatchObject({
    code: 0,
    stdout: "Sent to webhook (secret chat).\n",
  });
});
