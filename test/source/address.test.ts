import { expect, test } from "vitest";
import { editUrl, parseAddress } from "../../src/source/address.js";

test.each([
  ["https://git.example.com/team/ops.git", undefined],
  ["https://GIT.example.com:8443/team/ops/", undefined],
  ["https://s3cret@git.example.com/team/ops", undefined],
  ["https://github_pat_s3cret@git.example.com/team/ops", "github_pat_s3cret"],
  ["https://bot:s3cret%2F%40@git.example.com/team/ops", "s3cret/@"],
  ["https://bot:s3cret@#1%@git.example.com/team/ops", "s3cret@#1%"],
  ["https://bot:s3cret/x@git.example.com/team/ops", "s3cret/x"],
  ["git@git.example.com:team/ops.git", undefined],
  ["ssh://git:s3cret@git.example.com:2222/team/ops.git", undefined],
])("%s is the same repository, and shows no credentials", async (repo, password) => {
  const { identity, shown, web, login } = await parseAddress(repo);
  expect([identity, login?.password]).toEqual(["git.example.com/team/ops", password]);
  expect(shown + web).not.toContain("s3cret");
});

test.each([
  ["git@github.com:o/r.git", "https://github.com/o/r/edit/rel/1/tasks.d/a%20%231.yaml#L7"],
  ["https://u:p@gitlab.example.com/o/s/r", "https://gitlab.example.com/o/s/r/-/edit/rel/1/tasks.d/a%20%231.yaml#L7"],
  ["ssh://git@codeberg.org:22/o/r.git", "https://codeberg.org/o/r/_edit/rel/1/tasks.d/a%20%231.yaml#L7"],
  ["git@bitbucket.org:o/r", "https://bitbucket.org/o/r/src/rel/1/tasks.d/a%20%231.yaml?mode=edit&at=rel%2F1#lines-7"],
  ["git@server:ops.git", undefined],
  ["/srv/github/ops.git", undefined],
])("the edit page for %s", async (repo, url) => {
  expect(editUrl(await parseAddress(repo), "rel/1", "tasks.d/a #1.yaml", 7)).toBe(url);
});
