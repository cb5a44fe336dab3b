import { join } from "node:path";
import { expect } from "vitest";
import { tempDir, writeFiles } from "./files.js";
import { freePort } from "./network.js";
import { startProcess } from "./process.js";

/** nginx with its default proxy settings, taking turns under `path` between these ports on loopback. Returns its URL. */
export async function startNginx(ports, path = "/") {
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const dir = tempDir();
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(
    (kind) => `${kind}_temp_path ${dir}/${kind};`,
  );
  writeFiles(dir, {
    "nginx.conf": `
      daemon off; master_process off; pid ${dir}/pid;
      events {}
      http {
        access_log off; ${temporary.join(" ")}
        upstream nodes { ${ports.map((each) => `server 127.0.0.1:${each};`).join(" ")} }
        server {
          listen 127.0.0.1:${port};
          location = /up { return 204; }
          location ${path} { proxy_pass http://nodes/; }
        }
      }`,
  });
  startProcess("nginx", ["-e", "stderr", "-c", join(dir, "nginx.conf")], {
    env: { PATH: `${process.env.PATH}:/usr/sbin` },
  });
  await expect.poll(async () => (await fetch(`${url}/up`)).status).toBe(204);
  return url;
}
