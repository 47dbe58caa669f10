#!/bin/sh
# Downloads, checks, installs and starts os-collect-config. Made by `os-collect-config bootstrap`.
role='' prefixes='' cfn_tools='' ca_names='' ca_refresh='' # SETTINGS

root=${OS_CONFIG_BOOTSTRAP_ROOT:-}
export LC_ALL=C
umask 022

has() { command -v "$1" >/dev/null; }
within() { if has timeout; then timeout "$@"; else shift; "$@"; fi; }
is_pinned() { [ -f "$1" ] && [ "$(sha256sum <"$1")" = "$sha256  -" ]; }

fail() {
  line="os-collect-config: [bootstrap.$1] $2. Fix: $3"
  printf '%s\n' "$line" >&2
  # Vendor data tries again after the user scripts, and tells of each kind of failure once in a boot.
  told=$root/run/os-collect-config.bootstrap-$1
  if [ "$role" = vendor ]; then
    [ ! -e "$told" ] || exit 1
    printf '%s\n' "$line" >"$told"
  fi
  printf '%s\n' "$line" | within 10 tee -a "$root/dev/console" >/dev/null
  exit 1
}

# BusyBox's wget comes last, since it may not verify the host.
fetch() {
  if has curl; then
    curl -q -gfsSL --connect-timeout 20 --speed-time 30 --max-time "$limit" ${trust:+--cacert "$trust"} "$url"
  elif wget --version >/dev/null 2>&1; then
    within "$limit" wget -t 1 -T 30 ${trust:+--ca-certificate "$trust"} -O - "$url"
  elif has python3; then
    within "$limit" python3 -I - "$url" <<'END'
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
    within "$limit" wget -O - "$url"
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
    *"No space"* | *"writing"*) cause="it cannot be saved" fix="make room in $prefix" tries=3 ;;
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

  try=1 end=$(($(date +%s) + $1)) left=$1
  while :; do
    tries=10 limit=$((left < 300 ? left : 300))
    if ! (ulimit -f 262144; [ -z "$trust" ] || export SSL_CERT_FILE="$trust"; fetch) >"$binary" 2>"$work/log"; then
      explain "$work/log"
    elif is_pinned "$binary"; then
      chmod 755 "$binary"
      return
    else
      code=checksum cause="$shown has the SHA-256 $(sha256sum <"$binary" | cut -c -64), not $sha256" tries=3
      fix="host the bare binary that bootstrap pinned, or pin this one with --sha256"
    fi
    pause=$((try < 5 ? 1 << try : 30))
    left=$((end - $(date +%s) - pause))
    if [ $try -ge $tries ] || [ $left -lt 5 ]; then fail "$code" "$cause" "$fix"; fi
    sleep $pause
    try=$((try + 1))
  done
}

choose_download() {
  case $(uname -m) in
    x86_64) arch=amd64 url=${amd64_url:-} shown=${amd64_shown:-} sha256=${amd64_sha256:-} ;;
    aarch64) arch=arm64 url=${arm64_url:-} shown=${arm64_shown:-} sha256=${arm64_sha256:-} ;;
    *) fail no-pin "there is no agent for $(uname -m)" "use an amd64 or arm64 server" ;;
  esac
  [ -n "$sha256" ] || fail no-pin "no SHA-256 is pinned for $arch" "run bootstrap with {arch} in --url and --sha256 $arch=HASH"
  has sha256sum || fail no-tool "the image has no sha256sum" "use one that has"
}

# The work folder is not in /tmp, where programs may be forbidden to run.
choose_prefix() {
  for prefix in $prefixes; do
    mkdir -p "$root$prefix" 2>/dev/null
    work=$(mktemp -d "$root$prefix/.bootstrap.XXXXXX" 2>/dev/null) && break
  done
  [ -n "$work" ] || fail install "cannot write to any of $prefixes" "run this as root, or give bootstrap a writable --prefix"
  trap 'rm -rf "$work"' EXIT
  trap 'exit 1' HUP INT TERM
  find "$root$prefix/" -maxdepth 1 -name '.bootstrap.??????' -mmin +60 -exec rm -rf {} + 2>/dev/null # of killed runs
  installed=$prefix/bin/os-collect-config
  # Vendor data keeps the binary here, off PATH, where it hides no agent that a user script installs.
  staging=$prefix/libexec/os-collect-config-vendor
  staged=$staging/os-collect-config
}

# get_binary takes at most $1 seconds.
get_binary() {
  for binary in "$root$installed" "$root$staged"; do
    if [ -x "$binary" ] && is_pinned "$binary"; then return; fi
  done
  binary=$work/os-collect-config
  download "$1"
}

# put gives the file $2 the text $1, unless it has that. The file is whole even after a kill.
put() {
  [ "$(cat "$2" 2>/dev/null)" != "$1" ] || return 0
  new=${2%/*}/.bootstrap.new
  mkdir -p "${2%/*}" && printf '%s\n' "$1" >"$new" && sync "$new" && mv -f "$new" "$2"
}

# put_cas puts each CA into a file of its own, whose path is $1 and then a name made of its fingerprint.
put_cas() {
  rest=$ca end='-----END CERTIFICATE-----'
  for name in $ca_names; do
    put "${rest%%"$end"*}$end" "$1$name" || return
    rest=${rest#*"$end"?}
  done
}

give_agent_ca() {
  put_cas "$root/etc/os-collect-config/certs/" ||
    fail install "cannot write the CA to /etc/os-collect-config/certs" "make that folder writable"
  [ -z "$ca_refresh" ] || put "${ca_refresh%?}" "$root/etc/os-collect-config.conf.d/50-ca-refresh.conf" ||
    fail install "cannot write to /etc/os-collect-config.conf.d" "make that folder writable"
}

install_binary() {
  "$binary" install --root "$root/" --prefix "$prefix" 2>"$work/log" && return
  cause=$(sed -n 's/^os-collect-config: error: //p' "$work/log" | head -n 1) fix=$(sed -n 's/^  fix: //p' "$work/log" | head -n 1)
  fail install "${cause:-$shown does not run here}" "${fix:-host the bare binary for $arch, of this release or a later one}"
}

install_and_start() {
  verb=restart
  [ "$binary" != "$root$installed" ] || verb=start
  install_binary
  # The cfn tools follow the installed agent from now on.
  if [ -f "$root$staged" ] && [ -f "$root$installed" ]; then ln -sf ../../bin/os-collect-config "$root$staged"; fi

  start $verb os-collect-config.service
}

# This may run inside cloud-init, so it must not wait for a unit that is ordered after it.
start() {
  [ -d "$root/run/systemd/system" ] || fail start "systemd is not running" "have the image's init run: $installed collect"
  within 120 systemctl daemon-reload
  within 120 systemctl --no-block "$1" "$2" || fail start "systemd refused to start $2" "see systemctl status $2"
}

# ROLE user
choose_download
choose_prefix
get_binary 600
give_agent_ca
install_and_start
# ROLE upgrade
unit=os-collect-config.service

# find_service sets pid, and fails if the service is not running.
find_service() {
  pid=$(systemctl show -p MainPID "$unit" 2>/dev/null)
  pid=${pid#MainPID=}
  [ "${pid:-0}" != 0 ]
}

is_packaged() { dpkg-query -S "$1" >/dev/null 2>&1 || dpkg-query -S "${1#/usr}" >/dev/null 2>&1 || rpm -qf "$1" >/dev/null 2>&1; }

# The new binary gets the service's own flags and CA variables, and not the old agent's bundle. It consumes nothing.
can_poll() (
  for name in CURL_CA_BUNDLE REQUESTS_CA_BUNDLE; do
    export "$name=$(tr '\0' '\n' <"/proc/$pid/environ" | sed -n "s/^$name=//p")"
  done
  # shellcheck disable=SC2016 # the inner shell expands them
  within 300 xargs -0 sh -c 'shift; [ "${1:-}" != collect ] || shift; exec "$0" doctor --poll-only "$@"' "$binary" \
    <"/proc/$pid/cmdline" >"$work/log" 2>&1 && grep -q '^0 errors' "$work/log"
)

# take_over restarts the service, which leaves this script running, and fails unless the pinned binary stays up.
take_over() {
  within 120 systemctl daemon-reload
  within 120 systemctl restart "$unit" && find_service && sleep 3 && is_pinned "/proc/$pid/exe"
}

upgrade() {
  give_agent_ca
  choose_download

  # A deployment's PATH leads to the agent that runs it. After a run that was cut short, the service may be older.
  agent=$(readlink -f "$(command -v os-collect-config)")
  if is_pinned "$agent" && { ! find_service || is_pinned "/proc/$pid/exe"; }; then
    echo "the agent is the pinned one already"
    return
  fi

  prefixes=${agent#"$root"}
  prefixes=${prefixes%/bin/os-collect-config}
  if [ "$root$prefixes/bin/os-collect-config" != "$agent" ] || is_packaged "$agent"; then
    fail upgrade "$agent came from a package or the image, and stays" "upgrade it in the way that it was installed"
  fi
  find_service || fail upgrade "systemd does not run the agent, so it stays" "start $unit, or upgrade it in the way that it was installed"

  choose_prefix
  get_binary 600
  if ! can_poll; then
    cat "$work/log"
    cause=$(sed -n 's/^  error  *[a-z-]*  *//p' "$work/log" | head -n 1)
    fail upgrade "the old agent stays, since $shown cannot poll Heat: ${cause:-it does not run as the agent}" \
      "host the bare binary for $arch, of a release that has doctor --poll-only"
  fi

  { cat "/proc/$pid/exe" >"$work/old" && chmod 755 "$work/old"; } || fail upgrade "cannot keep a copy of the old agent" "make room in $prefix"
  (install_binary) && take_over && echo "the agent is now $("$agent" --version)" && return

  # Moving needs no room, and the links and the unit serve either binary.
  mv -f "$work/old" "$agent"
  take_over
  fail upgrade "$shown did not come up as the service, so the old agent is back" "see journalctl -u $unit"
}

upgrade
# ROLE vendor
give_system_ca() {
  [ -n "$ca" ] || return 0
  if has update-ca-trust; then
    anchors=/etc/pki/ca-trust/source/anchors update=update-ca-trust
  elif [ -d "$root/etc/pki/trust" ]; then
    anchors=/etc/pki/trust/anchors update=update-ca-certificates
  else
    anchors=/usr/local/share/ca-certificates update=update-ca-certificates
  fi

  # Debian wants one certificate in each file. A snapshot may have the files of an earlier CA.
  rm -f "$root$anchors"/cloud-vendor-ca-*.crt && put_cas "$root$anchors/cloud-vendor-" && within 300 $update && return
  fail ca "cannot add the cloud's CA to $anchors with $update" "use an image that has ca-certificates, and where that folder is writable"
}

has_agent() {
  has os-collect-config && return
  for unit in "$root"/etc/systemd/system "$root"/run/systemd/system "$root"/usr/local/lib/systemd/system "$root"/usr/lib/systemd/system "$root"/lib/systemd/system; do
    # The second is Magnum's. A masked unit counts too.
    if [ -e "$unit/os-collect-config.service" ] || [ -e "$unit/heat-container-agent.service" ]; then return; fi
  done
  return 1
}

# The copy gets the SELinux label of its folder.
stage_binary() {
  [ "$binary" = "$root$staged" ] || { mkdir -p "$root$staging" && cp "$binary" "$root$staged.new" && mv -f "$root$staged.new" "$root$staged"; } ||
    fail install "cannot write to $staging" "make room there"
}

link_cfn_tools() {
  mkdir -p "$root/opt/aws/bin"
  for tool in $cfn_tools; do
    target=$(command -v "$tool") || target=$staged
    # ln leaves a name that is taken, and a folder that is read-only.
    [ ! -e "$root${target#"$root"}" ] || for dir in /opt/aws/bin /usr/bin; do ln -s "$target" "$root$dir/$tool"; done
  done
}

# The unit is on the disk and enabled, since a user script may reboot.
schedule_last_step() {
  { mkdir -p "$root$staging" "${last_link%/*}" && (umask 077 && cat "$0" >"$root$staging/bootstrap") &&
    ln -sf "../$last_step" "$last_link" && cat >"$last_unit"; } <<END || fail install "cannot write $last_step" "make /etc writable"
[Unit]
Description=Install os-collect-config, unless the user scripts have installed an agent
After=cloud-final.service

[Service]
ExecStart=/bin/sh $staging/bootstrap after-user-scripts
END
  sync "$root$staging/bootstrap" "$last_unit" "${last_link%/*}"
  start start $last_step
}

before_user_scripts() {
  (give_system_ca)
  # This copy of user_data is unpacked. Heat's own files would not do: a snapshot has those of its original.
  grep -qiE '^Content-Type: *text/x-cfninitdata' "$root/var/lib/cloud/instance/user-data.txt.i" || return
  link_cfn_tools
  if has_agent && has cfn-init; then return; fi

  choose_download
  choose_prefix
  give_agent_ca
  has_agent || (schedule_last_step)
  get_binary 55
  stage_binary
  link_cfn_tools
}

after_user_scripts() {
  # An installation that a reboot has cut short is no other agent.
  if [ -e "$last_unit.begun" ] || ! has_agent; then
    choose_download
    choose_prefix
    get_binary 600
    stage_binary
    link_cfn_tools
    : >"$last_unit.begun"
    install_and_start
  fi
  rm -f "$last_link" "$last_unit" "$last_unit.begun" "$0"
  within 120 systemctl daemon-reload
}

last_step=os-collect-config-vendor.service
last_unit=$root/etc/systemd/system/$last_step
last_link=$root/etc/systemd/system/cloud-final.service.wants/$last_step

# Vendor data always succeeds, and prints nothing but its console line: the tenant's cloud-init is not at fault.
case ${1:-} in
  after-user-scripts) (after_user_scripts) || : ;;
  *) (before_user_scripts) >/dev/null 2>&1 || : ;;
esac
