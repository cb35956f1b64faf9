# Version control, database clients, and the tools whose options the rules need to tell apart.
programs:
  git:
    abbreviates: true
    options:
      directory: -C --work-tree
      value: -c --git-dir --namespace
      flag: >-
        --no-pager -P -p --paginate --bare --no-optional-locks --literal-pathspecs --force --all
        --no-verify
    operands: value...
  git commit|tag|stash|notes|merge|revert:
    options: {text: -m --message --trailer --author, read: -F --file}
    operands: value...
  git log|grep: {options: {text: -S -G -e --grep --author --format}, operands: text...}
  git add: {when: {-n|--dry-run: value...}, operands: read...}
  git diff: {when: {--no-index: read...}, operands: value..., prints: operands}
  git ls-files: {operands: value..., prints: operands}
  git push:
    model: push
    options:
      value: -o --push-option --repo --receive-pack --exec
      flag: -f -u -q -v -d -n --force --force-with-lease --delete --set-upstream --tags --dry-run
    operands: value...
  git checkout: {options: {value: -b -B --orphan}, operands: discard...}
  git restore: {options: {value: -s --source}, operands: discard...}
  git clean: {options: {value: -e --exclude}, operands: discard..., default_operand: .}
  git rm: {operands: discard...}
  git config:
    options: {value: -f --file --type, flag: --global --local --system --worktree --get --get-all}
    operands: value...
  git show|cat-file: {model: show}
  git rev-parse: {model: rev-parse}
  git submodule|rebase: {options: {shell: -x --exec}, operands: value...}
  git submodule foreach: {operands: shell-words}
  gh|glab:
    options:
      text: -t --title -b --body -n --notes -m --message -q --jq --search -f --raw-field
      value: -R --repo -X --method -H --header
      read: --body-file --notes-file --input
    operands: value...
  gh gist: {}
  gh gist create: {options: {text: -d --desc -f --filename}, operands: read..., sends: true}

  psql|pgcli:
    language: query
    options: {code: -c --command, script: -f --file, value: -h -p -U -d -v -o -F -P}
    operands: value...
  mysql|mariadb|mysqlsh|mycli|cqlsh|cockroach:
    language: query
    options: {code: -e --execute, value: -h -u -P -D -S -k}
    operands: value...
  sqlite|duckdb|litecli:
    language: query
    single_dash: true
    options: {code: -c -cmd, script: -init, value: -separator}
    operands: use code...
  mongo|mongosh: {language: query, options: {code: --eval, script: -f --file}, operands: value...}
  clickhouse|clickhouse-client|sqlcmd|snowsql|influx|wrangler:
    language: query
    options: {code: -q -Q --query -execute --command}
    operands: value...
  redis-cli|valkey-cli|keydb-cli:
    language: query
    options: {value: -h -p -a -n -u -s --user --pass --pattern, flag: --tls --raw -c}
    operands: value...
  cypher-shell: {language: query, options: {value: -u -p -a -d}, operands: code...}
  bq: {}
  bq query: {language: query, operands: code...}

  terraform|tofu|terragrunt: {single_dash: true, options: {value: -var -var-file -target}}
  helm: {options: {value: -n --namespace --kube-context --kubeconfig -f --values --set}}
  aws:
    options:
      value: --profile --region --output --query --endpoint-url
      text: --exclude --include --filters --name
    operands: value...
  aws s3: {operands: value...}
  aws s3 cp|mv|sync: {operands: read-tree target, sends: true}
  gsutil|rclone: {operands: use...}
  gsutil|rclone cp|copy: {operands: read-tree... value, sends: true}
  gcloud|az:
    options:
      value: --project --region --zone --account --name -n -g --resource-group --filter --format
      text: --query
    operands: value...
  cargo: {plus_options: true, options: {value: -p --package --manifest-path --bin, flag: -q -v}}
  systemctl: {options: {value: -H -M -t -s -p, flag: --user --now --no-pager -q}, operands: value...}
  kill: {model: kill}
  pkill|killall: {options: {value: -u -U -P -g -t --user --signal}, operands: value...}
  ps|pgrep: {model: ps, options: {value: -u -U -o -C -p -P}}
  killall5: {}
  crontab: {options: {value: -u}}
  ssh-keygen:
    options: {value: -t -b -C -N -P -E -m -F -R -a, use: -f}
    operands: value...
  ssh-add|ssh-copy-id|ssh-keyscan: {operands: value...}
  gpg: {options: {write: -o --output, value: -r -u --recipient --homedir}}
  pytest|jest|vitest|mocha: {options: {text: -k -t -g -m --grep --testNamePattern}}

  agentjail|agentjailctl|agentjail-shield: {options: {text: --reason, flag: --json --no-color}}
  agentjail run: {options: {value: --policy --session}, operands: command}
  # A person approves a bypass, and `why` and `try` run nothing.
  agentjail|agentjailctl bypass|why|try: {operands: arguments}
