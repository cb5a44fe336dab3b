# yaml-language-server: $schema=../schema/task.schema.json
description: Shows how full the disk is, on every node
triggers:
  - startup
  - cron: "0 * * * *"
placement: { nodes: all }
run: df -h .
timeout: 30s
