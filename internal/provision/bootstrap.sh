#!/bin/sh
# Downloads, checks, installs and starts os-collect-config. Made by `os-collect-config bootstrap`.
# SETTINGS

root=${OS_CONFIG_BOOTSTRAP_ROOT:-}
export LC_ALL=C
umask 022

has() { command -v "$1" >/dev/null; }
within() { if has timeout; then timeout "$@"; else shift; "$@"; fi; }
is_pinned() { [ -f "$1" ] && [ "$(sha256sum <"$1")" = "$sha256  -" ]; }

fail() {
  printf 'os-collect-config: [bootstrap.%s] %s. Fix: %s\n' "$1" "$2" "$3" |
    within 10 tee -a "$root/dev/console" >&2
  exit 1
}

# BusyBox's wget comes last, since it may not verify the host.
fetch() {
  if has curl; then
    curl -q -gfsSL --connect-timeout 20 --speed-time 30 --max-time 300 ${trust:+--cacert "$trust"} "$url"
  elif wget --version >/dev/null 2>&1; then
    within 300 wget -t 1 -T 30 ${trust:+--ca-certificate "$trust"} -O - "$url"
  elif has python3; then
    within 300 python3 -I - "$url" <<'END'
import base64, shutil, ssl, sys
from urllib import parse, request
login = parse.urlsplit(sys.argv[1]).netloc.rpartition("@")[0]
get = request.Request(sys.argv[1].replace(login + "@", "", 1) if login else sys.argv[1])
if login:
    get.add_unredirected_header("Authorization", b"Basic " + base64.b64encode(parse.unquote_to_bytes(login)))
tls = ssl.create_default_context()
tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
try:
    shutil.copyfileobj(request.urlopen(get, timeout=30, context=tls), sys.stdout.buffer)
except Exception as error:
    sys.exit(error)
END
  else
    within 300 wget -O - "$url"
  fi
}

# The tools' own words are never shown, since they may quote the URL's secrets.
explain() {
  status=$(sed -En 's/.*(error|Error|ERROR|response\.\.\.):? (HTTP[^ ]* |response )?([45][0-9][0-9]).*/\3/p' "$1" | tail -n 1)
  code=download cause="the connection failed" fix="check that the server's network reaches that host"
  case ${status:-$(grep -v -e :// -e '^Loaded CA' "$1")} in
    408 | 429 | 498 | 5??) cause="HTTP $status" fix="look at that host's log" ;;
    4??) cause="HTTP $status" fix="check --url, and that it has not expired" tries=3 ;;
    *ertificate*) cause="its certificate is not trusted" fix="give its CA with --ca, and check its name and dates" tries=3 ;;
    *"t resolve"* | *"to resolve"* | *"name resol"* | *"not known"* | *"bad address"*) cause="the name is not found" fix="check --url and the subnet's DNS" ;;
    *"timed out"* | *"too slow"*) cause="it timed out" ;;
    *"No space"* | *"writing"*) cause="it cannot be saved" fix="make room in /usr/local" tries=3 ;;
  esac
  cause="cannot download $shown: $cause"
}

download() {
  has curl || has wget || has python3 || fail no-tool "the image has no curl, wget or python3" "use one that has"
  trust=
  if [ -n "$ca" ]; then
    trust=$work/trust
    printf %s "$ca" | cat - /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem >"$trust" 2>/dev/null
  fi

  try=1 end=$(($(date +%s) + 600))
  while :; do
    tries=10
    if ! (ulimit -f 262144; [ -z "$trust" ] || export SSL_CERT_FILE="$trust"; fetch) >"$binary" 2>"$work/log"; then
      explain "$work/log"
    elif is_pinned "$binary"; then
      chmod 755 "$binary"
      return
    else
      code=checksum cause="$shown has the SHA-256 $(sha256sum <"$binary" | cut -c -64), not $sha256" tries=3
      fix="host the bare binary that bootstrap pinned, or pin this one with --sha256"
    fi
    if [ $try -ge $tries ] || [ "$(date +%s)" -ge $end ]; then fail "$code" "$cause" "$fix"; fi
    sleep $((try < 5 ? 1 << try : 30))
    try=$((try + 1))
  done
}

case $(uname -m) in
  x86_64) arch=amd64 url=${amd64_url:-} shown=${amd64_shown:-} sha256=${amd64_sha256:-} ;;
  aarch64) arch=arm64 url=${arm64_url:-} shown=${arm64_shown:-} sha256=${arm64_sha256:-} ;;
  *) fail no-pin "there is no agent for $(uname -m)" "use an amd64 or arm64 server" ;;
esac
[ -n "$sha256" ] || fail no-pin "no SHA-256 is pinned for $arch" "run bootstrap with {arch} in --url and --sha256 $arch=HASH"
has sha256sum || fail no-tool "the image has no sha256sum" "use one that has"

# Not /tmp, where programs may be forbidden to run.
mkdir -p "$root/usr/local" "$root/etc/os-collect-config/certs"
find "$root/usr/local" -maxdepth 1 -name '.bootstrap.??????' -mmin +60 -exec rm -rf {} + 2>/dev/null # of killed runs
work=$(mktemp -d "$root/usr/local/.bootstrap.XXXXXX") ||
  fail install "cannot write to /usr/local" "run this as root, on an image where that folder is writable"
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM

binary=$root/usr/local/bin/os-collect-config verb=start
if ! [ -x "$binary" ] || ! is_pinned "$binary"; then
  binary=$work/os-collect-config verb=restart
  download
fi

if [ -n "$ca" ]; then
  printf %s "$ca" >"$root/etc/os-collect-config/certs/bootstrap-ca.crt" ||
    fail install "cannot write the CA to /etc/os-collect-config/certs" "make that folder writable"
fi
if ! "$binary" install --root "$root/" 2>"$work/log"; then
  cause=$(sed -n 's/^os-collect-config: error: //p' "$work/log" | head -n 1) fix=$(sed -n 's/^  fix: //p' "$work/log" | head -n 1)
  fail install "${cause:-$shown does not run here}" "${fix:-host the bare binary for $arch, of this release or a later one}"
fi

[ -d "$root/run/systemd/system" ] || fail start "systemd is not running" "have the image's init run: os-collect-config collect"
# This runs inside cloud-init, so it must not wait for a unit that is ordered after it.
within 120 systemctl daemon-reload
within 120 systemctl --no-block $verb os-collect-config.service ||
  fail start "systemd refused to start the agent" "see systemctl status os-collect-config"
