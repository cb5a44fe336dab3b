smtp:
  host: mail.example.com
  port: 587
  user: rota
  password: { secret: smtp }
  from: rota@example.com
notify:
  email: [ops@example.com]
