import { expect, test } from "vitest";
import { stringify } from "yaml";
import { fromKubernetes } from "../../src/import/kubernetes.js";
import { tempDir } from "../support/files.js";
import { importing } from "./support.js";

const cronJob = (name, { spec = {}, job = {}, pod = {}, container = {} } = {}) => ({
  apiVersion: "batch/v1",
  kind: "CronJob",
  metadata: { name },
  spec: {
    schedule: "0 3 * * *",
    jobTemplate: {
      spec: {
        ...job,
        template: { spec: { restartPolicy: "Never", containers: [{ name, image: "app:1", ...container }], ...pod } },
      },
    },
    ...spec,
  },
});
const convert = (...objects) =>
  fromKubernetes(objects.map((one) => stringify(one)).join("---\n"), { timezone: "UTC" }).jobs;

test("a CronJob's policies carry over, and docker is given its container", async () => {
  const env = [
    { name: "MODE", value: "a b" },
    { name: "DB", valueFrom: { secretKeyRef: { name: "orders", key: "url" } } },
  ];
  const manifest = cronJob("report", {
    spec: { timeZone: "Europe/Berlin", concurrencyPolicy: "Forbid", startingDeadlineSeconds: 300 },
    job: { backoffLimit: 2, activeDeadlineSeconds: 3600 },
    container: {
      command: ["sh", "-c"],
      args: ["go $(MODE) $$(MODE) $(date)"],
      env,
      resources: { limits: { memory: "1Gi", cpu: "500m" } },
    },
  });
  // Stands in for docker, and shows what it was asked.
  const bin = tempDir({ docker: '#!/bin/sh\nprintf "%s|" "$@"; [ "$DB" = postgres://orders ]\n' });
  const { code, tasks, cli } = await importing("kubernetes", JSON.stringify({ kind: "List", items: [manifest] }), {
    env: { PATH: `${bin}:${process.env.PATH}`, ROTA_SECRET_ORDERS_URL: "postgres://orders" },
  });
  expect(code).toBe(0);
  expect(tasks.report).toMatchObject({
    timezone: "Europe/Berlin",
    overlap: "skip",
    catchUpWithin: "5m",
    timeout: "1h",
    grace: "30s",
    retry: { attempts: 3 },
  });
  expect(await cli("try", "report")).toMatchObject({
    code: 0,
    stdout:
      "run|--rm|--init|--memory=1073741824|--cpus=0.5|--env=MODE=a b|--env=DB|--entrypoint=sh|app:1|-c|go a b $(MODE) $(date)|\n",
  });
});

test("the zone is the cluster's, not this machine's, and a stepped day means either day", async () => {
  const text = stringify(cronJob("odd", { spec: { schedule: "0 0 */10 * 1" } }));
  const { next } = await importing("kubernetes", text, { env: { TZ: "Asia/Tokyo" } });
  expect(await next("odd", "2027-02-01T12:00Z", 2)).toEqual(["2027-02-08T00:00:00Z", "2027-02-11T00:00:00Z"]);
});

test.each([
  [{ container: { volumeMounts: [{ name: "data", mountPath: "/data" }] } }, "volumeMounts"],
  [{ container: { envFrom: [{ configMapRef: { name: "app" } }] } }, "envFrom"],
  [{ container: { env: [{ name: "IP", valueFrom: { fieldRef: { fieldPath: "status.podIP" } } }] } }, "IP comes from"],
  [{ pod: { serviceAccountName: "cleaner" } }, "serviceAccountName"],
  [{ pod: { containers: [{ image: "a" }, { image: "b" }] } }, "several containers"],
  [{ job: { parallelism: 3 } }, "several pods"],
])("what needs the cluster is an obstacle: %j", (parts, reason) => {
  expect(convert(cronJob("job", parts))[0].obstacles).toEqual([expect.stringContaining(reason)]);
});

test("a suspended job is disabled, other objects are passed over, and unknown keys are named", () => {
  const spec = { suspend: true, schedule: "TZ=Asia/Tokyo @every 90m" };
  const [job, ...more] = convert({ kind: "Service" }, cronJob("job", { spec, pod: { tolerations: [{ key: "a" }] } }));
  expect(more).toEqual([]);
  expect(job).toMatchObject({ obstacles: [], notes: ["left out: tolerations"] });
  expect(job.task).toMatchObject({ enabled: false, timezone: "Asia/Tokyo", triggers: [{ every: "90m" }] });
});

test("a Helm template and a wrong type are refused with their place", () => {
  expect(() => fromKubernetes("kind: CronJob\nspec:\n  schedule: {{ .Values.when }}\n", {})).toThrow(
    /line 3: .*helm template/,
  );
  expect(() => convert(cronJob("job", { container: { args: [1] } }))).toThrow(
    /CronJob job: .*containers\[0\]\.args must be/,
  );
});

test("jobs and secrets of different namespaces stay apart", () => {
  const env = [{ name: "DB", valueFrom: { secretKeyRef: { name: "db", key: "url" } } }];
  const purge = (namespace) => ({
    ...cronJob("purge", { container: { env } }),
    metadata: { name: "purge", namespace },
  });
  expect(
    convert(...["staging", "prod", "default"].map(purge)).map(({ name, task }) => [name, task.env.DB.secret]),
  ).toEqual([
    ["staging-purge", "staging-db-url"],
    ["prod-purge", "prod-db-url"],
    ["purge", "db-url"],
  ]);
});
