#!/bin/sh
# Makes .env from .env.example, and adds a random value for each secret that it lacks. It changes no line.
set -eu
cd -- "$(dirname -- "$0")/.."

umask 077
[ -e .env ] || cp .env.example .env
chmod 600 .env
if ! tr -d '\000' <.env | cmp -s - .env; then
    echo ".env is in UTF-16, as PowerShell writes files, and Compose cannot read that. Save it as UTF-8." >&2
    exit 1
fi
[ -z "$(tail -c 1 .env)" ] || echo >>.env

for name in POSTGRES_PASSWORD TEMPORAL_DATABASE_PASSWORD MIGRATOR_DATABASE_PASSWORD \
    SURECALL_DATABASE_PASSWORD SHOP_DATABASE_PASSWORD SHOP_WEBHOOK_SECRET SURECALL_JWT_SECRET; do
    named="^([^#=]*[^#=A-Z_])?$name *[=:]"
    if grep -E "$named" .env | tail -n 1 | grep -Eq "${named}[\"'[:space:]]*\$"; then
        echo "$name is empty in .env. Give it a value, or delete its line and run this again." >&2
        exit 1
    elif ! grep -Eq "$named" .env; then
        secret=$(od -An -v -N32 -tx1 /dev/urandom | tr -d ' \n')
        echo "$name=${secret:?could not be made}" >>.env
        echo "Added $name to .env."
    fi
done
echo ".env has its secrets. Put your Gemini key in it, and keep a copy with your backups."
