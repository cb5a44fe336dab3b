defaults:
  timezone: Europe/Berlin
  timeout: 10m
  placement:
    labels: { role: app }
cluster: { minNodes: 2 }
