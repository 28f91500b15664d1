# Shared by the scripts here. It prints only to standard error, so `--json -` stays clean.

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

# cuda_extra: the extra that suits the first GPU, in brackets, or nothing if there is none.
# CUDA 13 needs driver 580 and compute capability 7.5.
cuda_extra() {
  { nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null || true; } |
    awk -F', ' 'NR == 1 && NF == 2 { print($1 + 0 >= 580 && $2 + 0 >= 7.5 ? "[cuda]" : "[cuda12]") }'
}

# need_offline_environment FOLDER WHEELS: a virtual environment that sees this Python's packages,
# with isoarch, and whatever else it lacks from WHEELS.
need_offline_environment() {
  local folder=$1 wheels=$2 pip=("$2"/pip-*.whl) own theirs
  python3 -m venv --clear --without-pip "$folder"
  own=$("$folder/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
  # --system-site-packages would miss them where python3 is itself in a virtual environment.
  python3 -c 'import sys; print(*(path for path in sys.path if path.endswith("-packages")), sep="\n")' |
    while read -r theirs; do
      echo "import site; site.addsitedir(r'$theirs')" >> "$own/machine.pth"
      # NVIDIA's bindings look for its libraries in the environment's own folder alone.
      [ ! -d "$theirs/nvidia" ] || [ -e "$own/nvidia" ] || ln -s "$theirs/nvidia" "$own"
    done
  "$folder/bin/python" "${pip[0]}/pip" --isolated install --quiet --no-index \
    --find-links "$wheels" --editable . >&2
}

command -v c++ >/dev/null || need_packages g++
