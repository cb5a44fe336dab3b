// The dashboard's own files. They hold no data, so they need no token.
import { readFile } from "node:fs/promises";
import { extname } from "node:path";
import type { Api } from "../route.js";

const FOLDER = new URL("../../web/", import.meta.url);
const TYPES: Record<string, string> = {
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".css": "text/css; charset=utf-8",
  ".svg": "image/svg+xml",
  ".png": "image/png",
};

export function fileRoutes({ app }: Api): void {
  for (const [path, folder] of [
    ["/", ""],
    ["/:file", ""],
    ["/assets/:file", "assets/"],
  ] as const) {
    app.get(path, { config: { need: "open" }, schema: { hide: true } }, async (request, reply) => {
      const { file = "index.html" } = request.params as { file?: string };
      const type = /^\w[\w.-]*$/.test(file) && TYPES[extname(file)];
      const content = type && (await readFile(new URL(folder + file, FOLDER)).catch(() => undefined));
      if (!type || !content) return reply.callNotFound();
      // The names of assets change with their content.
      if (folder) reply.header("cache-control", "max-age=31536000, immutable");
      return reply.type(type).send(content);
    });
  }
}
