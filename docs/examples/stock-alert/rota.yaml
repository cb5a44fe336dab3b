smtp:
  host: localhost
  port: 25
  from: rota@example.com
