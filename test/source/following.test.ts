import { chmodSync, existsSync, readdirSync, renameSync, rmSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { tempDir, writeFiles } from "../support/files.js";
import { makeRepo } from "../support/repo.js";
import { follow, setEnv, setGitConfig, TASK } from "./support.js";

test("follows pushes and force-pushes, also backwards, and remembers what was on the branch", async () => {
  const repo = makeRepo(TASK);
  const first = repo.head();
  const { source } = await follow(repo.dir, { branch: "main" });
  expect(await source.origin()).toBeUndefined();
  expect(await source.fetch()).toBe(first);
  const second = repo.commit({ b: "" });
  expect(await source.fetch()).toBe(second);
  repo.git("reset", "--hard", first);
  expect(await source.fetch()).toBe(first);
  const third = repo.commit({ c: "" });
  repo.git("switch", "-c", "feature");
  const unmerged = repo.commit({ d: "" });
  expect(await source.fetch()).toBe(third);
  const commits = [first, second, third, unmerged, "main", "../.."];
  expect(await Promise.all(commits.map(source.has))).toEqual([true, true, true, false, false, false]);
  expect(await source.origin()).toEqual({ repo: repo.dir, branch: "main", path: "" });
});

test.each([undefined, "main"])("ignores a tag named like the branch (--branch %s)", async (branch) => {
  const repo = makeRepo(TASK);
  repo.git("tag", "main");
  const head = repo.commit({ b: "" });
  expect(await (await follow(repo.dir, { branch })).source.fetch()).toBe(head);
});

test("follows the remote's HEAD to another branch, but not to a detached commit", async () => {
  const repo = makeRepo(TASK);
  const { source } = await follow(repo.dir);
  await source.fetch();
  repo.git("branch", "-m", "trunk");
  const head = repo.commit({ b: "" });
  expect(await source.fetch()).toBe(head);
  repo.git("switch", "--detach");
  const detached = repo.commit({ c: "" });
  expect(await source.fetch()).toBe(head);
  expect(await source.has(detached)).toBe(false);
  expect((await source.origin()).branch).toBe("trunk");
});

test("restarts with the remote and the clone both gone", async () => {
  const repo = makeRepo(TASK);
  const before = await follow(repo.dir);
  const commit = await before.source.fetch();
  const dir = await before.source.checkout(commit);
  await before.source.close();
  rmSync(before.clone, { recursive: true });
  renameSync(join(repo.dir, ".git"), join(repo.dir, "away"));
  const { source } = await follow(repo.dir, { stateDir: before.stateDir });
  expect((await source.origin()).branch).toBe("main");
  await expect(source.fetch()).rejects.toThrow(/Cannot fetch .* not the top of a git repository.* --repo/);
  expect(await source.has(commit)).toBe(true);
  expect(await source.read(commit, "tasks.d/a.yaml")).toBe("run: echo a\n");
  expect(await source.checkout(commit)).toBe(dir);
  expect(await source.describe(commit)).toBeUndefined();
});

test("forgets the commits of the branch it followed before", async () => {
  const repo = makeRepo(TASK);
  repo.git("branch", "stable");
  const before = await follow(repo.dir);
  repo.commit({ b: "" });
  const old = await before.source.fetch();
  await before.source.close();
  const { source } = await follow(repo.dir, { stateDir: before.stateDir, branch: "stable" });
  expect(await source.origin()).toBeUndefined();
  await source.fetch();
  expect(await source.has(old)).toBe(false);
});

test("names a missing branch and an empty repository, and keeps the clone", async () => {
  const repo = makeRepo(TASK);
  const { source } = await follow(repo.dir, { branch: "main" });
  const commit = await source.fetch();
  repo.git("branch", "-m", "other");
  await expect(source.fetch()).rejects.toThrow('it has no branch "main"');
  expect(await source.has(commit)).toBe(true);
  await expect((await follow(makeRepo().dir)).source.fetch()).rejects.toThrow("no commit on its default branch");
});

test("keeps the clone when the remote lists a commit that it cannot send", async () => {
  const repo = makeRepo(TASK);
  const { source } = await follow(repo.dir);
  const first = await source.fetch();
  repo.commit({ b: "lost" });
  const blob = repo.git("rev-parse", "HEAD:b");
  rmSync(join(repo.dir, ".git/objects", blob.slice(0, 2), blob.slice(2)));
  await expect(source.fetch()).rejects.toThrow("Cannot fetch");
  expect(await source.has(first)).toBe(true);
});

test("a fetch that is slow and silent, from a remote that answers, gets through in the end", async () => {
  const repo = makeRepo(TASK);
  const dir = tempDir({ hook: '#!/bin/sh\n[ -e "$0.open" ] || sleep 999\nsleep 2\nexec "$@"\n' });
  setGitConfig(`[uploadpack]\npackObjectsHook = ${dir}/hook\n`);
  const { source } = await follow(repo.dir, { stallAfter: 700 });
  await expect(source.fetch()).rejects.toThrow("no answer");
  writeFiles(dir, { "hook.open": "" });
  await expect.poll(() => source.fetch()).toBe(repo.head());
});

test("overlapping fetches agree, also when started from a git hook", async () => {
  const repo = makeRepo(TASK);
  const head = repo.head();
  setEnv({ GIT_DIR: makeRepo({ other: "" }).dir, GIT_OBJECT_DIRECTORY: tempDir(), EDITOR: "vi", PAGER: "less" });
  const { source } = await follow(repo.dir);
  expect(await Promise.all([source.fetch(), source.fetch(), source.fetch()])).toEqual([head, head, head]);
});

test("follows a shallow clone", async () => {
  const repo = makeRepo(TASK);
  const head = repo.commit({ b: "" });
  const shallow = tempDir();
  repo.git("clone", "--depth=1", `file://${repo.dir}`, shallow);
  expect(await (await follow(shallow)).source.fetch()).toBe(head);
});

describe("a damaged clone", () => {
  const packs = (clone) =>
    readdirSync(join(clone, "objects/pack"))
      .filter((name) => name.endsWith(".pack"))
      .map((name) => join(clone, "objects/pack", name));
  const cutOff = (pack) => {
    chmodSync(pack, 0o600);
    truncateSync(pack, 40);
  };

  test.each([
    ["a stale lock", (clone) => writeFiles(clone, { "refs/rota/fetched.lock": "", "packed-refs.lock": "" })],
    ["a lock on the packed refs alone", (clone) => writeFiles(clone, { "packed-refs.lock": "" })],
    ["no HEAD", (clone) => writeFiles(clone, { HEAD: null })],
    ["an unreadable config", (clone) => writeFiles(clone, { config: "[[[" })],
    ["an empty ref", (clone) => writeFiles(clone, { "refs/rota/fetched": "" })],
    ["a cut-off pack", (clone) => cutOff(packs(clone)[0])],
    ["no objects", (clone) => writeFiles(clone, { "objects/pack": null })],
    ["nothing left", (clone) => writeFiles(clone, { "..": null })],
  ])("with %s heals in one fetch", async (_name, damage) => {
    const repo = makeRepo(TASK);
    const { source, clone } = await follow(repo.dir);
    await source.fetch();
    // The last thing that git writes, in the background.
    await expect.poll(() => existsSync(join(clone, "objects/info/commit-graphs/commit-graph-chain"))).toBe(true);
    damage(clone);
    const head = repo.commit({ b: "" });
    expect(await source.fetch()).toBe(head);
    expect(await source.read(head, "tasks.d/a.yaml")).toBe("run: echo a\n");
    expect(await source.has(head)).toBe(true);
  });

  test("that was half made heals in one fetch", async () => {
    const repo = makeRepo(TASK);
    const { source } = await follow(repo.dir, { stateDir: tempDir({ "git/clone/config.lock": "" }) });
    expect(await source.fetch()).toBe(repo.head());
  });

  test("throws, rather than show fewer files, until the next fetch", async () => {
    const repo = makeRepo(TASK);
    const { source, clone } = await follow(repo.dir);
    await source.fetch();
    const [firstPack] = packs(clone);
    const head = repo.commit({ "tasks.d/b.yaml": "run: echo b\n" });
    await source.fetch();
    const tree = await source.tree(head);
    const files = await tree.list("tasks.d");
    rmSync(firstPack);
    await expect(tree.read(files)).rejects.toThrow("missing or damaged");
    await expect(source.tree(head)).rejects.toThrow();
    await expect(source.checkout(head)).rejects.toThrow();
    expect(await source.fetch()).toBe(head);
    expect(await (await source.tree(head)).list("tasks.d")).toEqual(files);
    expect(existsSync(join(await source.checkout(head), "tasks.d/a.yaml"))).toBe(true);
    expect(await source.saved()).toEqual([]);
  });
});
