# Programs that run other commands, or code.
programs:
  sh|bash|dash|zsh|ksh|ash|mksh|fish|csh|tcsh:
    language: shell
    plus_options: true
    options: {value: -o +o -O +O --rcfile --init-file}
    when: {-c: code arguments, -s: arguments}
    operands: script arguments
  source|.: {model: source, language: shell, operands: script arguments}
  python|pypy|ipython:
    language: script
    options: {module: -m, value: -W -X}
    when: {-c: code arguments}
    operands: script arguments
  node|nodejs|tsx|ts-node:
    language: script
    options: {code: -e --eval -p --print, value: -r --require --import --env-file --loader}
    when: {-e|--eval|-p|--print: arguments}
    operands: script arguments
  deno: {}
  deno run: {language: script, operands: script arguments}
  deno eval: {language: script, operands: code arguments}
  perl|ruby:
    language: script
    options: {code: -e -E, value: -I -M -r}
    when: {-i: alter..., -e|-E -n|-p: read..., -e|-E: arguments}
    operands: script arguments
  php|lua|pwsh|Rscript:
    language: script
    options: {code: -r -e, value: -d}
    when: {-r|-e: arguments}
    operands: script arguments

  env:
    options: {value: -u --unset, directory: -C --chdir, shell: -S --split-string}
    operands: command
    prints: environment
  sudo|doas|pkexec|run0|gosu|su-exec:
    options: {value: -u -g -p -h -C -r -t -U --user --group, directory: -D --chdir}
    operands: command
  su|runuser: {options: {shell: -c --command, value: -s -u -g}, operands: value...}
  nohup|setsid|exec|busybox|unbuffer|chronic|caffeinate|eatmydata|torsocks|proxychains|corepack:
    {operands: command}
  time: {options: {value: -f -o --format --output}, operands: command}
  nice|ionice: {options: {value: -n -c --adjustment --class}, operands: command}
  stdbuf: {options: {value: -i -o -e}, operands: command}
  strace|ltrace|valgrind|fakeroot|xvfb-run|systemd-run|unshare|nsenter|firejail|setpriv:
    {options: {value: -o -e -s -p -t}, operands: command}
  timeout|gtimeout: {options: {value: -s -k --signal --kill-after}, operands: value command}
  taskset|chrt|chroot: {operands: value command}
  flock: {options: {shell: -c --command, value: -w -E --timeout}, operands: value command}
  script: {options: {shell: -c --command}, operands: value...}
  watch: {options: {value: -n --interval}, operands: shell-words}
  sshpass: {options: {value: -p -f}, operands: command}
  cross-env|dotenv|env-cmd: {options: {value: -e -f -c}, operands: command}
  permish: {options: {value: --workspace --read-path --write-path}, operands: command}
  tmux: {options: {value: -L -S -f}}
  tmux new|new-session|new-window|split-window:
    {options: {value: -s -n -t, directory: -c}, operands: shell-words}
  screen|entr|catchsegv|cpulimit|daemonize: {options: {value: -S -l}, operands: command}
  hyperfine|concurrently: {options: {value: -w -r -n --warmup --runs --names}, operands: shell...}
  nix-shell: {options: {shell: --run --command}}
  # What runs on another machine is judged as if it ran here.
  ssh:
    language: shell
    sends: true
    options: {value: -i -p -l -o -F -J -L -R -D -b -c -E -S -W}
    operands: value shell-words

  npx|bunx|pnpx|uvx:
    options: {value: -p --package --from --with --python, shell: -c --call}
    operands: command
  npm|pnpm|yarn|bun:
    options:
      value: --prefix -C --dir --cwd --filter -F -w --workspace --registry --tag --userconfig
      flag: -s --silent -y --yes -r --recursive -g --global --if-present
  npm|pnpm|yarn|bun exec|dlx|x: {options: {shell: -c --call, value: -p --package}, operands: command}
  pnpm|yarn|bun prisma|cdk|sst|serverless|sls|vercel|netlify|wrangler|supabase|firebase: &binary
    model: binary
  pnpm|yarn|bun lerna|changeset|vsce|semantic-release|rimraf|sequelize|typeorm: *binary
  bun run: {language: script, operands: script arguments}
  bundle|poetry|pipenv|pdm|hatch|uv|pipx|rye|conda|mamba|micromamba|mise|doppler|op|direnv|aws-vault:
    options: {value: --directory -C --project}
  bundle|mise exec: {operands: command}
  poetry|pipenv|pdm|hatch|uv|pipx|rye|conda|mamba|micromamba|doppler|op run:
    options: {value: -n -p --name --with --python --extra --group --package --env-file --spec}
    operands: command
  direnv|aws-vault exec: {operands: value command}

  # In a container, only the rules that say `in_containers` apply.
  docker|podman|nerdctl|docker-compose:
    options:
      value: >-
        -H --host --context -c --config -f --file -p --project-name --profile --env-file -t --tag
        --build-arg --platform --secret --ssh
  docker|podman compose|container: {}
  docker|podman|nerdctl|docker-compose exec|run: &in_container
    options:
      flag: -t -i -T -d --rm
      value: >-
        -e --env -u --user -w --workdir --name --network --net -p --publish --mount --entrypoint
        -l --label -m --memory --cpus --gpus --add-host --restart
      mount: -v --volume
    operands: value contained-command
  docker|podman compose|container exec|run: *in_container
  kubectl|oc:
    options:
      value: >-
        -n --namespace --context --kubeconfig --cluster --user -l --selector -o --output -f
        --filename -k -c --container
  kubectl|oc exec: {operands: value contained-command}
  heroku: {options: {value: -a --app}}
  heroku run: {operands: contained-command}
