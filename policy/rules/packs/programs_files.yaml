# Programs that read, write, copy and delete files. A program that is not described anywhere
# is taken to use each of its operands as a path.
programs:
  # They only compute text, or look at names.
  echo: {model: echo, operands: text...}
  printf: {model: printf, operands: text...}
  pwd: {model: pwd}
  whoami: {model: whoami}
  realpath|readlink: {model: realpath}
  dirname: {model: dirname}
  basename: {model: basename}
  mktemp: {model: mktemp, options: {value: -p --suffix}}
  test|[|true|false|:|sleep|exit|return|wait|umask|alias: {operands: text..., prints: nothing}
  which|type|whereis|whatis|man|tldr|help|info|apropos|expr|seq|logger|date: {operands: text...}
  stat|file|df|tree|namei|getfacl|lsattr|lsblk|blkid|findmnt|smartctl: {operands: value...}
  ls|du: {operands: value..., prints: operands}
  printenv: {model: printenv}
  export|set|declare|typeset: {operands: value..., prints: environment}

  cat|tac|zcat|bat|batcat|less|more|pv|rev|uniq|envsubst: {operands: read..., prints: input}
  tr: {operands: text..., prints: input}
  head|tail:
    options: {value: -n -c --lines --bytes}
    operands: read...
    prints: selection
  sort:
    options: {value: -k -t -S -T, write: -o --output}
    operands: read...
    prints: input
  nl|od|xxd|hexdump|hd|strings|cmp|comm|paste|join|fold|fmt|pr|column|expand|split: &reader
    operands: read...
  iconv|base32|view|zless|bzcat|xzcat|pygmentize|gunzip|colordiff|sdiff|vimdiff: *reader
  json.tool|csvlook|glow|most|pbcopy|xclip|uuencode|basenc|look|shuf|csplit: *reader
  cut: {options: {value: -d -f -c -b}, operands: read..., prints: selection}
  diff:
    options: {text: -x --exclude -I --label}
    when: {-r|--recursive: read-tree...}
    operands: read...
  base64: {model: base64, options: {value: -w, read: -i}, operands: read...}
  grep|egrep|fgrep|zgrep:
    options:
      text: -e --regexp --include --exclude --exclude-dir --label
      value: -A -B -C -m -d -D --max-count --context --after-context --before-context
      read: -f --file
    when:
      -e|-f|--regexp|--file -r|-R|--*recursive: read-tree...
      -e|-f|--regexp|--file: read...
      -r|-R|--*recursive: text read-tree...
    operands: text read...
    default_operand: .
    prints: selection
  rg|ag|ack|ugrep:
    options:
      text: -e --regexp -g --glob --iglob -r --replace -G --ignore
      value: -A -B -C -m -t -T -j -M --type --type-not --max-count --max-depth --context --color
      read: -f --file
    when: {--files: value..., -e|-f|--regexp|--file: read-tree...}
    operands: text read-tree...
    default_operand: .
    prints: selection
  sed|gsed:
    options: {text: -e --expression, read: -f --file, value: -l}
    when:
      -i|--in-place -e|-f|--expression|--file: alter...
      -i|--in-place: text alter...
      -e|-f|--expression|--file: read...
    operands: text read...
    prints: input
  sd: {operands: text text alter...}
  awk|gawk|mawk|nawk:
    language: script
    options: {text: -F -v, code: -e, script: -f, value: -i}
    when: {-i=inplace: code alter..., -f|-e: read...}
    operands: code read...
  jq|yq|gojq|jaq:
    options: {text: --arg --argjson, read: -f --from-file, value: --indent}
    when:
      -i|--inplace|--in-place: text alter...
      --arg|--argjson: text text read...
      -f|--from-file: read...
    operands: text read...
  jq|gojq env|$ENV: {prints: environment}
  openssl:
    single_dash: true
    options: {read: -in, write: -out -keyout, value: -key -inkey -CAkey -signkey -subj}
    operands: value...
  openssl x509|req|verify|crl: {options: {value: -in}, operands: value...}

  tee: {operands: write..., prints: input}
  sponge: {operands: write..., prints: nothing}
  vi|vim|nvim|nano|emacs|ed|ex|dos2unix|unix2dos: {options: {text: -c --cmd}, operands: alter...}
  patch: {options: {read: -i, value: -p, directory: -d, write: -o}, operands: alter read}
  touch|truncate|fallocate|mkfifo:
    options: {value: -s -d -t -r -l --size --date --reference --length}
    operands: alter...
    prints: nothing
  mkdir: {options: {value: -m --mode}, operands: alter..., prints: nothing}
  chmod|chown|chgrp:
    when: {--reference|-w|-x: alter...}
    operands: value alter...
    prints: nothing
  chattr|setfacl: {options: {value: -m -x}, operands: alter...}
  cp:
    options: {target: -t --target-directory, value: -S --suffix}
    when: {-t|--target-directory: read-tree..., -r|-R|-a|--recursive|--archive: read-tree... target}
    operands: read... target
    prints: nothing
  install:
    options: {target: -t --target-directory, value: -m -o -g --mode --owner --group}
    when: {-d|--directory: alter..., -t|--target-directory: read...}
    operands: read... target
  ln:
    options: {target: -t --target-directory}
    when: {-t|--target-directory: use..., '* $': use}
    operands: use... target
  mv:
    options: {target: -t --target-directory, value: -S --suffix}
    when: {-t|--target-directory: move...}
    operands: move... target
    prints: nothing
  rsync:
    options:
      value: -e --rsh --port --chmod --chown --exclude-from --include-from --files-from -T
      text: --exclude --include -f --filter
    when:
      -n|--dry-run|--list-only: value...
      --remove-source-files: remove-tree... target
      --del|--delete*: read-tree... mirror
    operands: read-tree... target
  scp|sftp:
    options: {value: -i -F -o -P -J -c -l -S}
    when: {-r: read-tree... target}
    operands: read... target
  dd: {model: dd}
  tar|gtar|bsdtar:
    model: tar
    options: {value: -f --file -C --directory -T -X -I, text: --exclude --transform}
  zip: {options: {text: -x -i -P}, operands: write read-tree...}
  7z|7za: {when: {a: value write read-tree...}}
  unzip: {options: {write: -d}, operands: use value...}
  gzip|bzip2|xz|zstd|age: {options: {value: -r -i, write: -o}, operands: read...}

  rm:
    abbreviates: true
    when: {-r|-R|--recursive: remove-tree...}
    operands: remove...
    prints: nothing
  unlink|rmdir: {operands: remove..., prints: nothing}
  rimraf|del-cli|trash|trash-put|srm|wipe: {operands: remove-tree...}
  shred:
    options: {value: -n -s --iterations --size}
    operands: remove...

  find|gfind: {model: find, single_dash: true}
  fd|fdfind:
    model: fd
    options: {module: -x -X --exec --exec-batch, value: -e -t -d -E --extension --type --exclude}
    operands: text use...
  xargs|parallel:
    model: xargs
    options:
      value: -I -J -n -P -L -s -d -E -j --max-args --max-procs --delimiter --jobs
      read: -a --arg-file
    operands: command

  curl:
    model: download
    options:
      form: -d --data --data-binary --data-ascii --data-urlencode --json -F --form
      read: -T --upload-file
      write: -o --output
      text: -H --header --data-raw --form-string -w --write-out -A --user-agent
      value: >-
        -X --request -u --user -b -c -D -e -m -x -K -E --cert --key --cacert --netrc-file --proto
        --retry --max-time --connect-timeout --config
      directory: --output-dir
    operands: value...
  wget:
    model: download
    options:
      read: --post-file --body-file
      write: -O --output-document
      directory: -P --directory-prefix
      value: --post-data --body-data --header --method -o -U -T -t
    operands: value...
  http|https|xh|aria2c|fetch|lynx:
    model: download
    options: {write: -o --output --out}
    operands: form...
  nc|ncat|netcat|socat|telnet|mail|mailx|sendmail|mutt|dig|nslookup|pastebinit:
    {sends: true, operands: value..., prints: download}
