rules:
  - id: command_policy/no-git-push-force
    verdict: deny
    summary: Force-pushing or deleting main or master
    reason: >-
      This would rewrite or delete the shared branch {subject}. Push a topic branch and open a
      pull request, or use `git revert`.
    in_containers: true
    match: {action: force-push delete-branch, subject: '^(main|master)$'}
    should_match:
      - git push -uf origin main
      - git -C ../shop push origin +HEAD:refs/heads/master
      - git push origin :main
    should_not_match:
      - git push -f origin main:topic
      - git push --dry-run --force origin main
      - git commit -m 'git push --force origin main'

  - id: command_policy/confirm-git-push-force
    verdict: ask
    summary: A force push whose branch is not named, or is long-lived
    reason: >-
      This force push may rewrite a shared branch. Name your own, as in
      `git push --force-with-lease origin BRANCH`.
    in_containers: true
    match:
      - action: force-push
        subject: &shared '^(HEAD|main|master|trunk|develop|staging|prod|production|release.*)$|[*\x01\x02]'
      - git -c=alias.*push*
      - gh api *refs/heads/main|*refs/heads/master -X=patch|--method=patch
    should_match: [git push -f, git push --mirror backup, git push -f origin "$BRANCH"]
    should_not_match: [git push -f origin feature/x]

  - id: command_policy/allow-git-push-force-topic
    verdict: allow
    summary: A force push to a named topic branch
    reason: '{subject} is a topic branch.'
    match: {action: force-push, unless_subject: *shared}
    should_match: [git push --force-with-lease origin HEAD:feature/x]
    should_not_match: [git push --force origin main]

  - id: command_policy/confirm-git-push
    verdict: ask
    summary: Any other push
    reason: A push publishes commits, so the user confirms it. Otherwise leave the commits local.
    in_containers: true
    match: [{action: push delete-branch}, git subtree|lfs push, git send-pack]
    should_match: [git push, cd web && LANG=C git push -u origin topic]
    should_not_match: [git stash push, git push --dry-run, git log --grep push]

  - id: library/no-destructive-git
    verdict: ask
    summary: Discarding uncommitted work, stashes or the reflog
    reason: >-
      This throws away work that git cannot bring back. Use `git stash`, or name the files to
      restore or clean.
    match:
      - git reset --hard
      - git checkout -f|--force $
      - git checkout * -f|--force !-- $
      - git checkout -f|--force -b|-B
      - git switch -f|--force|--discard-changes
      - git checkout-index -f|--force -a|--all
      - git read-tree --reset -u
      - git stash clear
      - "git stash drop \x01"  # Whatever another command lists.
      - git reflog expire|delete|drop !-n|--dry-run
      - git gc --prune=now|--prune=all
      - git prune !-n|--dry-run
      - git update-ref -d refs/stash|refs/heads/main|refs/heads/master|head
      - git filter-branch|filter-repo !--analyze|--dry-run
      - action: discard
        in: project-root outside
        command:
          - git checkout !-p|--patch
          - git restore !-S|--staged|-p|--patch
          - git restore -W|--worktree
          - git clean !-n|--dry-run|-i|--interactive
          - git rm -f|--force !--cached|-n|--dry-run
    should_match:
      - git reset HEAD~3 --hard
      - git checkout HEAD -- .
      - git restore --staged --worktree :/
      - git clean -xdf
    should_not_match:
      - git reset --soft HEAD~1
      - git checkout -- src/app.c
      - git restore --staged .
      - git clean -fd build/
      - git clean -ndx

  - id: command_policy/confirm-git-hooks
    verdict: ask
    summary: Changing git's hooks, or settings that run programs
    reason: >-
      Git would run this later, outside the sandbox ({subject}). Keep the script in the work tree
      and let the user install it.
    match:
      - {action: change tool-write, in: git-hooks}
      - command:
          - git config ... core.hookspath|core.fsmonitor|core.sshcommand|init.templatedir *
          - git config ... credential.helper|include.path|includeif.*|filter.*|diff.external *
          - git config ... alias.* \!*
          - git config --unset* core.hookspath
          - git config unset core.hookspath
        unless: --get* get
    should_match:
      - cp check.sh .git/hooks/pre-commit
      - git config --global core.hooksPath /tmp/hooks
      - write: .git/config
    should_not_match:
      - cat .git/hooks/pre-commit
      - git config core.hooksPath
      - git config user.name Dev
