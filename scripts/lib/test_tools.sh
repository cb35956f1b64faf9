# shellcheck shell=bash
# Installs what the tests need. Sourced from the repository's root, after packages.sh.

# install_listed FILE...: the Debian packages that these files name.
install_listed() {
  local packages
  mapfile -t packages < <(listed "$@")
  install_apt "${packages[@]}"
}

# install_tools FOLDER INSTALLER FILE...: what these files name, into a folder of the test tools.
install_tools() {
  local packages
  mapfile -t packages < <(listed "${@:3}")
  install_once "$AGENTJAIL_TEST_TOOLS/$1" "$2" "${packages[@]}"
}

install_servers() {
  if command -v apt-get >/dev/null; then install_tools servers from_debs tests/packages/*.unpack; fi
}

# All that the everyday suite needs beyond a build.
install_suite() {
  install_listed tests/packages/*.apt
  # Other builds of Node.js bring their own npm, and conflict with Debian's.
  command -v npm >/dev/null || install_apt npm
  install_servers
  # The agents need Node.js 20, and Debian 12 has 18.
  if (($(node -p 'parseInt(process.versions.node)') < 20)); then
    install_once "$AGENTJAIL_TEST_TOOLS/node" from_conda nodejs=22
  fi
  install_tools conda from_conda tests/packages/*.conda
  install_tools agents from_npm tests/packages/*.npm
}

# Where the cluster cannot run, its tests say why they are skipped.
install_cluster() {
  if [[ $EUID -eq 0 && -d /sys/fs/cgroup/memory ]] && command -v micromamba >/dev/null; then
    CLUSTER_TOOLS=$AGENTJAIL_TEST_TOOLS/kubernetes tests/cluster/cluster.sh install
    chmod -R a+rX "$AGENTJAIL_TEST_TOOLS/kubernetes"
  fi
}
