defaults:
  timezone: Europe/Berlin
phases: [users, links]
queues:
  imports: { concurrency: 1 }
