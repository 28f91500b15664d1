# Shared by ci/matrix and ci/test. It prints only to standard error, so `--json -` stays clean.

# need_packages NAME...: install those Debian packages that are missing.
need_packages() {
  local missing=() name sudo=()
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian, so these are taken to be installed: $*" >&2
    return
  fi
  for name in "$@"; do
    [ "$(dpkg-query -W -f='${db:Status-Status}' "$name" 2>/dev/null)" = installed ] || missing+=("$name")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  [ "$(id -u)" = 0 ] || sudo=(sudo)
  echo "Installing ${missing[*]}" >&2
  "${sudo[@]}" apt-get update -q >&2
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qy --no-install-recommends "${missing[@]}" >&2
}

# need_environment FOLDER PIP_ARGUMENT...: a virtual environment with those installed.
need_environment() {
  local folder=$1 stamp
  shift
  stamp="$PWD $* $(cksum < pyproject.toml)"
  [ "$(cat "$folder/installed" 2>/dev/null)" != "$stamp" ] || return 0
  command -v python3 >/dev/null && python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
  echo "Installing $* into $folder" >&2
  python3 -m venv "$folder" >&2
  "$folder/bin/pip" install --quiet "$@" >&2
  echo "$stamp" > "$folder/installed"
}

command -v c++ >/dev/null || need_packages g++
