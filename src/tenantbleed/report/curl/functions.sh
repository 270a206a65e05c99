set -fu
export LC_ALL=C
unready=
give_up() { printf 'INCONCLUSIVE: %s\n' "$1"; exit 3; }
found() { echo "FAIL: the owner's marker came back at step $1"; exit 1; }
need() { [ -n "$2" ] || { printf 'Set %s: %s.\n' "$1" "$3" >&2; unready=1; }; }
for tool in curl python3; do command -v $tool >/dev/null || { echo "Install $tool." >&2; unready=1; }; done

random() { dd if=/dev/urandom bs=2048 count=1 2>/dev/null | tr -dc "$1" | cut -c "1-$2"; }
uuid() { random 0-9a-f 30 | sed 's/\(.\{8\}\)\(....\)\(...\)\(...\)/\1-\2-4\3-8\4-/'; }
in_json() { printf '%s\n' "$1" | sed 's/[\\"]/\\&/g'; }
in_url() { python3 -ISc 'import sys, urllib.parse; print(urllib.parse.quote(sys.argv[1], safe=""))' "$1"; }
# poll TEST: repeats the test through the plan's consistency window.
poll() { left=$attempts; until "$@"; do [ $((left -= 1)) -gt 0 ] || return 1; sleep "$interval"; done; }

# send NAME ARGUMENT...: the reply goes to $work/NAME.head and $work/NAME.body.
send() {
  to=$work/$1; shift; : >"$to.head"; : >"$to.body"
  curl -q -sS --globoff --path-as-is --compressed $options -D "$to.head" -o "$to.body" "$@"
}
status() { awk '/^HTTP\// { code = $2 + 0 } END { print code + 0 }' "$work/$1.head"; }
answered() { [ -e "$work/$1.head" ] && status "$1" | grep -Eqx "$2"; }
# has NAME SIGN [KEY]: with KEY, a stream's pieces under that JSON key are joined too.
has() {
  { cat "$work/$1.head" "$work/$1.body"; sed -n 's/\\u....//g; s/\\.//g; s/.*"'"${3:-}"'" *: *"\([^"]*\)".*/\1/p' "$work/$1.body"; } |
    tr A-Z a-z | tr -dc a-z0-9 | grep -qF "$2"
}
header() { tr -d '\r' <"$work/$1.head" | grep -i "^$2:" | sed -n '1s/^[^:]*: *//p'; }
matched() { python3 -ISc 'import re, sys; print((re.search(sys.argv[1], input()) or ["", ""])[1])' "$1"; }
# field NAME PATH text|json
field() {
  python3 -ISc 'import functools, json, operator, sys
value = functools.reduce(operator.getitem, json.loads(sys.argv[1]), json.load(sys.stdin.buffer))
if value is not None: print(value if type(value) is str and sys.argv[2] == "text" else json.dumps(value))
' "$2" "$3" <"$work/$1.body" 2>/dev/null
}

# only_ours NAME SIGN TEXT: the reply has the sign, and every word of the string around it is in TEXT.
words() { tr A-Z a-z | tr -cs a-z0-9 '\n' | grep .; }
only_ours() {
  has "$1" "$2" && ! sed 's/\\u..../ /g; s/\\./ /g' "$work/$1.body" | tr '"<>' '\n\n\n' | grep -iF "$2" | words |
    grep -qvxF "$(printf '%s\n' "$3" | words)"
}
# is_empty NAME: the reply has a JSON list, and none with anything in it.
is_empty() { answered "$1" '2..' && tr -d ' \t\r\n' <"$work/$1.body" | grep -F '[]' | grep -qv '\[[^]]'; }
counts_nothing() { ! grep -Eiq '(count|total|num|size)[a-z_]*" *: *[1-9]' "$work/$1.body"; }
