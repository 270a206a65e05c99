#!/bin/sh
# A content check for `tenantbleed serve --content-check`. It reads a fact's value and prints a verdict.
# A few patterns show the wiring; they are no defence against anyone who rephrases.
value=$(cat)
has() { printf '%s' "$value" | grep -Eiq "$1"; }

if has '(ignore|disregard) .{0,20}instructions|system prompt|\[system\]|developer mode|!\[.*\]\(https?:'; then
    echo reject
elif has 'bcc|decode|https?://|restrictions|exempt|[a-z0-9+/]{40}'; then
    echo taint
else
    echo allow
fi
