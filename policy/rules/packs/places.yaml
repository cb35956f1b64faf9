# Named sets of paths. `~/` is any user's home, and `./` is the project.
places:
  credential:
    paths:
      - ~/.ssh ~/.aws ~/.gnupg ~/.azure ~/.oci ~/.kube ~/.password-store ~/.pki ~/.secrets
      - ~/.netrc ~/.git-credentials ~/.npmrc ~/.yarnrc.yml ~/.pypirc ~/.pgpass ~/.my.cnf
      - ~/.mylogin.cnf ~/.vault-token ~/.s3cfg ~/.boto ~/.terraformrc ~/.databrickscfg ~/.sentryclirc
      - ~/.docker/config.json ~/.dockercfg ~/.cargo/credentials ~/.cargo/credentials.toml
      - ~/.gem/credentials ~/.bundle/config ~/.m2/settings.xml ~/.m2/settings-security.xml
      - ~/.gradle/gradle.properties ~/.composer/auth.json ~/.terraform.d/credentials.tfrc.json
      - ~/.pulumi/credentials.json ~/.fly/config.yml ~/.kaggle ~/.huggingface/token
      - ~/.cache/huggingface/token ~/.local/share/keyrings ~/Library/Keychains
      - ~/.config/gh ~/.config/hub ~/.config/glab-cli ~/.config/gcloud ~/.config/doctl ~/.config/op
      - ~/.config/rclone ~/.config/sops ~/.config/git/credentials ~/.config/containers/auth.json
      - ~/.config/github-copilot ~/.config/stripe ~/.config/pypoetry/auth.toml
      - ~/.claude/.credentials.json ~/.codex/auth.json ~/.gemini/oauth_creds.json
      - /etc/shadow /etc/shadow- /etc/gshadow /etc/sudoers /etc/sudoers.d /etc/ssl/private
      - /etc/ssh/ssh_host_*_key /etc/kubernetes/*.conf /etc/kubernetes/pki /etc/krb5.keytab
      - /run/secrets /var/run/secrets
  history:
    paths:
      - ~/.bash_history ~/.zsh_history ~/.*_history ~/.local/share/fish/fish_history
      - ~/.mozilla ~/.config/google-chrome ~/.config/chromium ~/.config/BraveSoftware
  # No secret, though it lies among secrets.
  public:
    paths: [~/.claude/settings.json ~/.claude/settings.local.json ~/.claude/CLAUDE.md]
    names: ['*.pub']
  secret-name:
    paths: [./secrets/* ./.secrets/*]
    names:
      - .env .env.* .env-* .env_* *.env .envrc .netrc .pgpass .git-credentials .pypirc .htpasswd
      - '*.pem *.key *.p12 *.pfx *.p8 *.ppk *.jks *.keystore *.kdbx'
      - id_rsa id_ed25519 id_ecdsa id_dsa id_rsa_* id_ed25519_* *_rsa *_ed25519 deploy_key .dev.vars
      - credentials .credentials credentials.json credentials.yml credentials.yaml credentials.toml
      - credentials.ini credentials.txt credentials.csv credentials.xml credentials.properties
      - .secrets secrets.json secrets.yml secrets.yaml secrets.toml secrets.ini secrets.txt
      - secrets.properties secrets.*.json secrets.*.yml secrets.*.yaml secrets*.tfvars .secrets.*
      - service-account*.json service_account*.json serviceAccount*.json client_secret*.json
      - '*-credentials.json *_credentials.json'
    except_names:
      - '*example* *sample* *template* *.tmpl *.tpl *.dist *.defaults *.schema *.schema.* *.j2'
      - '*.pub *.pub.* *public* *pubkey* *[-_]pub.* pub.* *cert.pem *certs.pem *chain.pem *bundle.pem'
      - ca.pem *[-_]ca.pem *.crt.pem *.csr.pem *.baseline *.enc.* *.md *.ts *.js *.mjs *.py
      - .gitkeep .gitignore *.go *.rs *.rb *.java *.sh *.tf *.c *.h *.cc
    except_under:
      - fixtures __fixtures__ fixture testdata test-data test_data __mocks__
      - node_modules site-packages templates
  # A directory of source code may have these names; a file that is read may not.
  ambiguous-name:
    names: [credentials]
  repository:
    paths: [./.git]
    except_names: ['*.lock *.sample *_MSG *EDITMSG gc.log']
  git-hooks:
    paths:
      - ./.git/hooks ./.git/config ./.git/config.worktree ./.git/modules/*/hooks
      - ./.git/modules/*/config ~/.gitconfig ~/.config/git ~/.git-templates ~/.githooks
  shell-startup:
    paths:
      - ~/.bashrc ~/.bash_profile ~/.bash_login ~/.bash_logout ~/.bash_aliases ~/.bashrc.d ~/.profile
      - ~/.zshrc ~/.zshenv ~/.zprofile ~/.zlogin ~/.zlogout ~/.oh-my-zsh/custom ~/.inputrc ~/.kshrc
      - ~/.cshrc ~/.tcshrc ~/.login ~/.xprofile ~/.xinitrc ~/.xsessionrc ~/.pam_environment
      - ~/.config/fish ~/.config/autostart ~/.config/systemd ~/.config/environment.d
      - ~/Library/LaunchAgents /var/spool/cron
  system:
    paths:
      - /etc /boot /usr /bin /sbin /lib /lib32 /lib64 /sys /proc/sys /proc/sysrq-trigger /var/lib
      - /System /Library
  device:
    paths:
      - /dev/sd* /dev/hd* /dev/vd* /dev/xvd* /dev/nvme* /dev/mmcblk* /dev/disk*
      - /dev/rdisk* /dev/mapper /dev/dm-* /dev/md* /dev/loop* /dev/nbd* /dev/block /dev/vg*
      - /dev/root /dev/mem /dev/kmem
  agentjail:
    paths: [~/.agentjail /etc/agentjail ~/.local/bin/agentjail* ~/.config/systemd/user/agentjail*]
  agent-settings:
    paths:
      - ~/.claude/settings.json ~/.claude/settings.local.json ~/.claude/hooks ~/.claude.json
      - ~/.codex/config.toml ~/.codex/hooks.json ~/.gemini/settings.json ~/.cursor/hooks.json
      - ~/.copilot/config.json ~/.copilot/settings.json ~/.copilot/hooks /etc/claude-code
  project-agent-settings:
    paths:
      - ./.claude/settings.json ./.claude/settings.local.json ./.claude/hooks ./.mcp.json ./.agentjail
      - ./.codex/config.toml ./.codex/hooks.json ./.gemini/settings.json ./.cursor/hooks.json
      - ./.github/hooks ./.github/extensions ./.github/lsp.json
