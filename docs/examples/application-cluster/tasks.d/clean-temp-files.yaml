description: Deletes uploads that were abandoned over a day ago
triggers:
  - cron: "30 3 * * *"
jitter: 20m
placement: { nodes: all }
run: |
  mkdir -p /var/tmp/shop-uploads
  find /var/tmp/shop-uploads -type f -mtime +0 -print -delete
