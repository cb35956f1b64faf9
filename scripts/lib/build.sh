# shellcheck shell=bash
# Sourced from the repository's root.

# So that ccache serves every checkout.
export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1

# configure DIRECTORY [MESON OPTION...]
configure() {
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
}

# compile DIRECTORY [TARGET...]
compile() {
  # One job a core: each can take over a gigabyte.
  ninja -C "$1" -j "$(getconf _NPROCESSORS_ONLN)" "${@:2}" >&2
}

# build DIRECTORY [MESON OPTION...]
build() {
  configure "$@" && compile "$1"
}

# configure_sanitized DIRECTORY SANITIZERS [MESON OPTION...]
# With clang, which libFuzzer needs. A short run is mostly compiling, so nothing is optimised.
configure_sanitized() {
  CXX="$(command -v ccache) clang++" CXX_LD=lld configure "$1" -Dtests=true "-Db_sanitize=$2" \
    -Db_lundef=false -Dbuildtype=plain -Doptimization=0 -Dwarning_level=0 \
    "-Dcpp_args=-fno-sanitize-recover=all -gline-tables-only -ffile-prefix-map=${PWD@Q}=." "${@:3}"
}

# configure_quick DIRECTORY
# The build for tests and edits: unoptimised, in small units, and with the quicker compiler and linker.
configure_quick() {
  [[ ! -f $1/build.ninja ]] || return 0 # Configuring again would add seconds to each edit.
  CXX="$(command -v ccache) clang++" CXX_LD=lld configure "$1" -Dtests=true -Dwerror=true \
    -Dbuildtype=plain -Doptimization=0 -Dunity_size=10
}
