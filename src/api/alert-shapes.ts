// What the API says of alerts.
import { INCIDENT_KINDS } from "../store/alert-tables.js";
import { flag, integer, list, object, orNull, text, time, word } from "./schema.js";

export const alertSummary = object({
  channel: flag("Whether any address or webhook is set up."),
  incidents: integer("Open incidents."),
  waiting: integer("Messages that no server has taken yet."),
  refused: integer("Messages that a server refused for good."),
});

const incident = object({
  kind: word(INCIDENT_KINDS),
  title: text(),
  task: orNull(text()),
  scope: text("The node or `label=value` that it concerns, if one."),
  reason: text(),
  count: integer("Failures in a row, or firings lost."),
  run: orNull(text()),
  since: time(),
});

const message = object({
  id: text("The Message-ID."),
  state: word(["waiting", "refused"]),
  to: list(text(), "Addresses. A webhook is named by its host or its secret."),
  subject: text(),
  createdAt: time(),
  nextTryAt: orNull(time()),
  tries: integer(),
  error: orNull(text()),
});

export const alerts = object({ summary: alertSummary, incidents: list(incident), outbox: list(message) });

export const trial = object({ to: text(), error: orNull(text("Null when the server took it.")) });
