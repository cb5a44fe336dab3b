name: poll-support
description: Turns mail to support@ into tickets
triggers:
  - every: 1m
overlap: skip
http: { url: "http://127.0.0.1:8080/jobs/poll?mailbox=support", method: POST }
---
name: poll-billing
description: Turns mail to billing@ into tickets
triggers:
  - every: 1m
overlap: skip
http: { url: "http://127.0.0.1:8080/jobs/poll?mailbox=billing", method: POST }
