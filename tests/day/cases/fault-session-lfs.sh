# shellcheck shell=bash
# Every version of an LFS file that a session committed comes back.
need git-lfs
git lfs install >/dev/null; git lfs track '*.bin' >/dev/null; commit lfs
agentjail run --session s -- sh -ec 'for v in 1 2; do echo $v >m.bin; git add m.bin; git commit -qm v$v; done' || exit 1
agentjailctl session apply s && agentjailctl session delete --yes s || exit 1
same "$(git show HEAD~:m.bin | git lfs smudge)" 1
