# yaml-language-server: $schema=../schema/task.schema.json
description: Says hello. Edit this file while `npm start` runs, and watch the change apply.
triggers:
  - startup
  - every: 10s
run: echo "Hello from $ROTA_NODE, due at $ROTA_SCHEDULED_AT"
