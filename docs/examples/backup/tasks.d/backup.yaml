description: Encrypted archive of the data folder
triggers:
  - daily: { at: "23:15" }
timezone: Europe/Berlin
env:
  BACKUP_DIR: "${{ input == null ? '/var/backups/example' : input.to }}"
  BACKUP_KEY: { secret: backup-key }
run: [bash, scripts/backup.sh, data]
timeout: 1h
retry: { attempts: 3, delay: 5m }
notify: { ifNoSuccessFor: 26h }
