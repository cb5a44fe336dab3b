import { expect, test } from "vitest";
import { FrameWriter } from "../../src/remote/frames.js";
import { listen } from "../support/http.js";

test("a log that outruns the connection keeps its head and tail, and counts the rest", async () => {
  const [chunks, size] = [1000, 65_536];
  const { url } = await listen((_request, response) => {
    const frames = new FrameWriter(response, "node");
    for (let index = 0; index < chunks; index++) frames.log(Buffer.from(String(index).padEnd(size)));
    frames.end({ status: "succeeded" });
  });
  const frames = (await (await fetch(url)).text())
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  const logs = frames.filter(({ kind }) => kind === "log");
  const numbers = logs.map(({ base64 }) => Number(atob(base64)));
  expect([numbers[0], numbers.at(-1)]).toEqual([0, chunks - 1]);
  expect(logs.length).toBeLessThan(100);
  expect(logs.reduce((sum, { omitted }) => sum + omitted + size, 0)).toBe(chunks * size);
  expect(frames.at(-1).kind).toBe("result");
});
