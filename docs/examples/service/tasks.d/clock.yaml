description: Tell the time over HTTP
service: true
placement: { nodes: all }
grace: 5s
script:
  file: jobs/clock.mjs
  with: { port: 0 } # any free port
