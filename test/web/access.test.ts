import { createHash } from "node:crypto";
import { expect, onTestFinished, test } from "vitest";
import { startAgent } from "../support/agent.js";
import { startNginx } from "../support/nginx.js";
import { startPostgres } from "../support/postgres.js";
import { makeRepo } from "../support/repo.js";
import { act, card, follow, linkOf, shows, useBrowser } from "./browser.js";

const open = useBrowser();
const TASKS = { "tasks.d/hello.yaml": "run: echo hello there" };

test("a viewer signs in with a token, cannot act, and is signed out by the commit that revokes it", async () => {
  const hash = createHash("sha256").update("looking").digest("hex");
  const repo = makeRepo({ ...TASKS, "rota.yaml": `access: [{ name: wall, role: viewer, tokenSha256: "${hash}" }]` });
  const agent = await startAgent(repo);
  const page = await open(`${agent.address().url}/#/tasks/hello`, { expected: /status of 40[13]/ });
  await page.getByLabel("Token").fill("wrong");
  await page.keyboard.press("Enter");
  await shows(page.getByRole("alert"), "not known");
  await page.getByLabel("Token").fill(" looking ");
  await page.keyboard.press("Enter");

  await shows(card(page, "Definition"), "echo hello there");
  expect(await page.getByRole("button").allTextContents()).toEqual(["Sign out"]);
  const post = async () =>
    (await fetch("api/v1/tasks/hello/run", { method: "POST", headers: { "x-requested-with": "rota" } })).status;
  expect(await page.evaluate(post)).toBe(403);
  expect(await agent.runs("hello")).toEqual([]);

  repo.commit({ "rota.yaml": null });
  await shows(page.getByRole("alert"), "Your session has ended");
});

test("it works through nginx under a sub-path, and a link signs in once", async () => {
  const agent = await startAgent(makeRepo(TASKS));
  const proxy = await startNginx([new URL(agent.address().url).port], "/ops/rota/");
  const link = `${proxy}/ops/rota/${new URL(await linkOf(agent)).hash}`;
  const page = await open(link, { expected: /status of 401/ });
  await follow(page, "Tasks");
  await follow(page, "hello");
  await act(page, "Run now");
  await shows(card(page, "Log"), "hello there");
  await page.getByRole("button", { name: "Sign out" }).click();
  await page.getByLabel("Token").waitFor();
  await page.goto(link);
  await shows(page.getByRole("alert"), "was used or has expired");
});

test("a lost database and a lost agent are told, and neither passes for health", async () => {
  const postgres = await startPostgres();
  onTestFinished(postgres.remove);
  const agent = await startAgent(makeRepo(TASKS), { args: ["--database", await postgres.createDatabase()] });
  const page = await open(await linkOf(agent), { expected: /Failed to load resource/ });
  const verdict = page.getByRole("heading", { level: 1 });
  await shows(verdict, "All is well");
  await postgres.crash();
  await shows(card(page, "Health"), "The database is out of reach");
  await postgres.start();
  await shows(verdict, "All is well");
  await agent.stop("SIGKILL");
  await shows(page.getByRole("main"), "Disconnected");
  await shows(verdict, "Waiting for the agent");
});

test("a node in remote mode says where the history is", async () => {
  const agent = await startAgent(makeRepo(TASKS), {
    args: ["--mode", "remote", "--dispatch-secret", "dispatch"],
    env: { ROTA_SECRET_DISPATCH: "a-long-enough-dispatch-token" },
  });
  const page = await open(await linkOf(agent));
  await shows(card(page, "Health"), "is in remote mode");
  await follow(page, "Tasks");
  await follow(page, "hello");
  await shows(card(page, "Definition"), "echo hello there");
  expect(await page.getByRole("button").allTextContents()).toEqual(["Sign out"]);
});

test("a hidden tab asks nothing until it is shown again", async () => {
  const page = await open(await linkOf(await startAgent(makeRepo(TASKS))));
  await shows(card(page, "Health"), "All is well");
  await page.clock.install();
  await page.reload();
  await shows(card(page, "Health"), "All is well");
  // A headless browser has no hidden tabs.
  const hide = (value) => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
  };
  await page.evaluate(hide, true);
  await page.evaluate(() => {
    const { fetch } = window;
    window.asked = 0;
    window.fetch = (...args) => ++window.asked && fetch(...args);
  });
  await page.clock.runFor(60_000);
  expect(await page.evaluate("asked")).toBe(0);
  await page.evaluate(hide, false);
  await expect.poll(() => page.evaluate("asked")).toBeGreaterThan(0);
});
