description: Sends each site's outgoing mail through its own relay
triggers:
  - every: 30s
placement: { per: site }
overlap: skip
http: { url: "http://127.0.0.1:8080/jobs/send-mail", method: POST }
