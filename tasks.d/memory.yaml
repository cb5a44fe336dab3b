# yaml-language-server: $schema=../schema/task.schema.json
description: Measures free memory, in TypeScript on a warm Bree worker
triggers:
  - startup
  - cron: "* * * * *"
script: tasks.d/memory.ts
timeout: 30s
