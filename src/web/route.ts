// The page is named in the address's fragment, such as `#/tasks/backup` or `#/tasks?state=failing`.
import { useEffect, useState } from "preact/hooks";
import { pathOf, type Query, withQuery } from "./api.js";

export interface Route {
  section: string;
  name: string;
  query: Record<string, string>;
}

function currentRoute(): Route {
  const [, section = "", name = "", search = ""] = /^#\/([^/?]*)\/?([^?]*)\??(.*)/.exec(location.hash) ?? [];
  // Unlike decodeURIComponent, this does not throw on a mistyped address.
  const decoded = new URLSearchParams(`name=${name}`).get("name") ?? "";
  return { section, name: decoded, query: Object.fromEntries(new URLSearchParams(search)) };
}

export function useRoute(): Route {
  const [route, setRoute] = useState(currentRoute);
  useEffect(() => {
    const update = () => setRoute(currentRoute());
    update();
    addEventListener("hashchange", update);
    return () => removeEventListener("hashchange", update);
  }, []);
  return route;
}

export const href = (path: string, query?: Query) => `#/${withQuery(path, query)}`;
export const taskHref = (name: string) => href(pathOf("tasks", name));
export const runHref = (id: string) => href(pathOf("runs", id));

/** Changes a list's filters and returns to its first page, without adding to the browser's history. */
export function setFilters(changes: Query): void {
  const { section, query } = currentRoute();
  location.replace(href(section, { ...query, cursor: null, ...changes }));
}
