# shellcheck shell=bash
# Ubuntu 24.04 gives user namespaces only to programs that have an AppArmor profile. Sourced from
# the repository's root, after packages.sh.

apparmor_restricts_namespaces() {
  [[ $(cat /proc/sys/kernel/apparmor_restrict_unprivileged_userns 2>/dev/null) == 1 ]]
}

# The profile names only these, since they belong to root.
profile_covers() { [[ $1 == /usr || $1 == /usr/local ]]; }

# Asks only at a terminal: other input is meant for the command.
agrees_to_profile() {
  local answer
  cat >&2 <<TEXT
AppArmor restricts user namespaces here, so agentjail would fall back to its landlock tier. For the
full sandbox, it can be installed under $1, with a profile that lifts the restriction
for agentjail alone. That needs root.
TEXT
  [[ -t 0 ]] && read -r -p "Do that? [y/N] " answer && [[ $answer =~ ^[[:space:]]*[Yy]([Ee][Ss])?[[:space:]]*$ ]]
}

# install_as_root BUILD_DIRECTORY PREFIX. Root only copies, so the build stays the user's.
install_as_root() {
  local stage=$PWD/$1/stage
  rm -rf "$stage"
  meson install -C "$1" --quiet --no-rebuild --destdir "$stage" >&2
  # shellcheck disable=SC2016
  as_root sh -c 'umask 022 && cp -R --remove-destination "$1"/. "$2"' sh "$stage$2" "$2"
  rm -rf "$stage"
}

load_profile() {
  as_root install -m 644 packaging/apparmor/agentjail /etc/apparmor.d/agentjail
  if ! as_root apparmor_parser -r /etc/apparmor.d/agentjail; then
    # A profile that does not load would fail AppArmor's service at each boot.
    as_root rm -f /etc/apparmor.d/agentjail
    echo "AppArmor refused the profile, so agentjail uses its landlock tier." >&2
    return 1
  fi
  echo "Loaded the AppArmor profile /etc/apparmor.d/agentjail." >&2
}
