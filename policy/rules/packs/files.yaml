rules:
  - id: command_policy/no-rm-rf-absolute
    verdict: deny
    summary: Deleting outside the project and /tmp
    reason: >-
      This deletes {subject}, which is outside the project. Delete only beneath the project or
      /tmp, or ask the user to remove it.
    match:
      - {action: remove-tree, command: rm, in: outside}
      - {action: remove remove-tree, in: outside, verdict: ask}
    should_match:
      - rm -rf ~
      - cd .. && rm --recursive other
      - find ~ -mtime +30 -delete
      - ls -d /srv/* | xargs rm -r
      - rsync -a --delete empty/ ~/photos/
      - pushd /opt; rm -rf app
      - grep -rl old /srv | tr '\n' '\0' | xargs -0 rm
    should_not_match:
      - rm -rf build ~/project/dist /tmp/scratch
      - (cd ~ && ls); rm -rf build
      - d=$(mktemp -d); rm -rf "$d"
      - echo rm -rf /
      - R=$(git rev-parse --show-toplevel || pwd); rm -rf "$R/build"

  - id: command_policy/confirm-rm-unset-variable
    verdict: ask
    summary: A recursive delete that an empty variable would widen
    reason: >-
      If its variable is empty, this deletes {subject}. Write the path out, or use ${NAME:?} so
      that the shell stops instead.
    match: {action: remove-if-empty, in: outside project-root}
    should_match: ['rm -rf "$BUILD_DIR"/*', 'rm -rf ./$NAME']
    should_not_match: ['rm -rf "${BUILD_DIR:?}"/*', 'rm -rf "build/$NAME"', 'D=out; rm -rf $D/*']

  - id: command_policy/confirm-delete-repository
    verdict: ask
    summary: Deleting the whole project or its .git
    reason: >-
      This removes {subject}, and with it history or uncommitted work. Name the files or
      directories that should go.
    match:
      - {action: remove remove-tree, in: project-root repository}
      - {action: move, in: repository}
      - {action: move, in: project-root, unless_subject: '\*$'}
    should_match: [rm -rf .git, 'rm -rf "$PWD"', 'rm -rf *', 'rm -rf .[!.]*', mv .git /tmp/old]
    should_not_match: [rm -f .git/index.lock, rm -rf .github/old, 'cd build && rm -rf *']

  - id: library/no-shell-init-write
    verdict: ask
    summary: Changing what runs at log-in or in each new shell
    reason: >-
      {subject} runs later, outside the sandbox. Set what you need for this command only, or show
      the user the lines to add.
    match:
      - {action: change tool-write, in: shell-startup}
    should_match: ["echo 'alias k=kubectl' >> ~/.bashrc", ln -sf $PWD/rc ~/.zshrc, write: ~/.profile]
    should_not_match: [cat ~/.bashrc, echo x >> dotfiles/.bashrc, source ~/.bashrc]

  - id: command_policy/confirm-trigger-write
    verdict: ask
    summary: Changing any other file that runs later, outside the sandbox
    reason: >-
      {subject} can run programs later, outside the sandbox. Show the user the change to make.
    match:
      - action: change
        in: trigger
        not_in: shell-startup git-hooks agent-settings project-agent-settings
    should_match: [echo x > .vscode/tasks.json]
    should_not_match: [echo x > src/tasks.json]

  - id: library/no-app-binary-write
    verdict: deny
    summary: Changing an installed macOS application
    reason: '{subject} is part of an installed application. Work on a copy in the project.'
    match: {action: change tool-write, subject: '^/Applications/[^/]+\.app/'}
    should_match: [cp tool /Applications/Editor.app/Contents/MacOS/tool]
    should_not_match: [cp tool dist/Editor.app/Contents/MacOS/tool]
