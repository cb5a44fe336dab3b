description: Escalates tickets that have waited too long
triggers:
  - cron: "*/5 8-18 * * mon-fri"
http: { url: "http://127.0.0.1:8080/jobs/escalate", method: POST }
