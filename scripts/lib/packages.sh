# shellcheck shell=bash
# Installs what is missing, and says so. Sourced from the repository's root.

export AGENTJAIL_TEST_TOOLS=${AGENTJAIL_TEST_TOOLS:-/var/tmp/agentjail-test-tools}

# The names in these files, one a line, less comments.
listed() {
  [[ $# -eq 0 ]] || sed -e 's/#.*//' -e 's/[[:space:]]//g' -e '/^$/d' "$@" | sort -u
}

as_root() {
  if [[ $EUID -eq 0 ]]; then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    echo "This needs root, and there is no sudo. Have an administrator run: $*" >&2
    return 1
  fi
}

is_installed() {
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed* ]]
}

# A name may be FIRST|SECOND: either will do, and the first that this release has is installed.
install_apt() {
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu; going on, in case you have the equivalents of: $*" >&2
    return
  fi
  local entry name missing=() chosen=()
  for entry in "$@"; do
    for name in ${entry//|/ }; do
      is_installed "$name" && continue 2
    done
    missing+=("$entry")
  done
  [[ ${#missing[@]} -gt 0 ]] || return 0

  echo "Installing missing packages: ${missing[*]}" >&2
  as_root apt-get update -qq >&2 </dev/null
  for entry in "${missing[@]}"; do
    for name in ${entry//|/ }; do
      [[ $entry != *'|'* ]] || [[ $(apt-cache policy "^$name\$") == *'Candidate: '[0-9]* ]] && break
    done
    chosen+=("$name")
  done
  # Two versions of Boost's headers cannot be installed side by side.
  apt-get install --simulate --no-install-recommends "${chosen[@]}" |
    sed -n 's/^Remv \([^ ]*\).*/This removes the package \1./p' >&2
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${chosen[@]}" >/dev/null </dev/null
}

# Installs a Brewfile's packages, and lets a build find them.
install_homebrew() {
  if ! command -v brew >/dev/null; then
    echo "On macOS the build's libraries come from Homebrew; install it (brew.sh), then run this again." >&2
    return 1
  fi
  brew bundle --no-upgrade --file="$1" >&2
  local prefix name
  prefix=$(brew --prefix)
  # macOS has its own of these, so Homebrew keeps them off the usual paths.
  for name in libarchive sqlite zlib; do
    export PKG_CONFIG_PATH=$prefix/opt/$name/lib/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
  done
  export BOOST_ROOT=$prefix/opt/boost
}

# Runs a command unless it has already succeeded for this directory and these packages.
install_once() {
  local directory=$1 stamp=$1/.installed
  shift
  [[ $(cat "$stamp" 2>/dev/null) != "$*" ]] || return 0
  echo "Installing into $directory: ${*:2}" >&2
  "$1" "$directory" "${@:2}" >&2
  chmod -R a+rX "$directory"
  echo "$*" >"$stamp"
}

from_npm() {
  mkdir -p "$1"
  npm install --prefix "$1" --ignore-scripts --no-audit --no-fund --loglevel=error "${@:2}"
  # The one install script that is needed: it puts the native program in place.
  local claude=$1/node_modules/@anthropic-ai/claude-code
  [[ ! -d $claude ]] || (cd "$claude" && node install.cjs)
}

from_conda() {
  if ! command -v micromamba >/dev/null; then
    echo "micromamba is not installed; the tests that need these are skipped: ${*:2}"
    mkdir -p "$1"
    return
  fi
  rm -rf "$1"
  micromamba create -q -y -p "$1" --override-channels -c conda-forge "${@:2}"
}

# Debian's packages without their scripts, which would make users and start services.
from_debs() {
  rm -rf "$1" && mkdir -p "$1"
  (
    cd "$1" || exit
    # A machine that has every other package may have no package lists.
    apt-get download -qq "${@:2}" 2>/dev/null ||
      { as_root apt-get update -qq && apt-get download -qq "${@:2}"; } || exit
    for package in *.deb; do dpkg-deb --extract "$package" . && rm "$package" || exit; done
  )
}
