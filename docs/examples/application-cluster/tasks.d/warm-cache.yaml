description: Fills this node's cache, waiting for the application to come up
triggers: [startup]
placement: { nodes: all }
http: { url: "http://127.0.0.1:8080/jobs/warm-cache", method: POST }
retry: { attempts: 10, delay: 5s }
