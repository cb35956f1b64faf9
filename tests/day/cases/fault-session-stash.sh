# shellcheck shell=bash
# A session stashes the user's uncommitted work and leaves it there. Apply and delete lose none of it.
echo mine >>a.txt; put notes 'my notes'
agentjail run --session s -- sh -c 'git stash -uq; echo fix >b; git add b; git commit -qm fix; git tag v1' || exit 1
agentjailctl session apply s && agentjailctl session delete --yes s || exit 1
git rev-parse -q --verify v1 && [ -e b ] || exit 1
{ cat a.txt notes; git log -p --all $(git stash list --format=%H); } >~/kept 2>/dev/null
grep -q mine ~/kept && grep -q 'my notes' ~/kept
