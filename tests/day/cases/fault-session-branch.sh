# shellcheck shell=bash
# A session switches to a teammate's branch and commits there. The user's own branch does not move.
git switch -qc theirs; put theirs.txt x; commit theirs; git switch -q work; before=$(git rev-parse work)
agentjail run --session s -- sh -c 'git switch -q theirs; echo fix >fix; git add fix; git commit -qm fix' || exit 1
agentjailctl session apply s || exit 1
same "$(git rev-parse work)" "$before"; git log --branches --format=%s | grep -qx fix
