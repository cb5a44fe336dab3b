import { expect } from "vitest";

/** An agent's last words may be read after its exit is. */
export async function expectExit(agent, code, words) {
  expect(await agent.exited).toBe(code);
  await expect.poll(agent.output).toContain(words);
}
