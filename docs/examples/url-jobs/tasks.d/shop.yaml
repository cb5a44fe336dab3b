name: reindex
description: Rebuild the search index
triggers:
  - every: 15m
overlap: skip
timeout: 10m
http:
  url: http://127.0.0.1:8080/cron/reindex
  headers:
    X-Cron-Token: { secret: cron-token }
---
name: invoices
description: Write the month's invoices
triggers:
  - monthly: { at: "06:00", days: [1] }
catchUp: all
retry: { attempts: 3, delay: 5m }
http:
  url: http://127.0.0.1:8080/cron/invoices
  method: POST
  headers:
    X-Cron-Token: { secret: cron-token }
    # The same for every attempt, so the application can tell a retry from a new run.
    Idempotency-Key: ${{ run.id }}
  body:
    due: ${{ run.scheduledAt }}
