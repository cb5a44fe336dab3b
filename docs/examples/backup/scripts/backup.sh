set -euo pipefail

# Named after the scheduled day, so that a retry or a late run fills the same slot.
file="$BACKUP_DIR/${ROTA_SCHEDULED_LOCAL:0:10}.tar.gz.enc"
cipher=(openssl enc -aes-256-cbc -pbkdf2 -pass env:BACKUP_KEY)

mkdir -p "$BACKUP_DIR"
tar -cz "$1" | "${cipher[@]}" -out "$file.part"
echo "::checkpoint packed"

"${cipher[@]}" -d -in "$file.part" | tar -tz >/dev/null
mv "$file.part" "$file"
echo "::checkpoint verified"

echo "{\"bytes\": $(wc -c <"$file")}" >"$ROTA_OUTPUT"
