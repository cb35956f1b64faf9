# shellcheck shell=bash
# Sourced from the repository's root.

# build DIRECTORY [MESON OPTION...]
build() {
  local directory=$1
  shift
  # A compiler search path from the caller's environment can pick up another protobuf or OpenSSL.
  unset LIBRARY_PATH CPATH
  if [[ ! -f $directory/build.ninja ]]; then
    meson setup "$directory" "$@" >"$directory.log" || { cat "$directory.log" >&2 && return 1; }
    rm "$directory.log"
  elif [[ $# -gt 0 ]]; then
    meson configure "$directory" "$@" >/dev/null
  fi
  # One job a core: each can take over a gigabyte.
  ninja -C "$directory" -j "$(nproc)" >&2
}
