rules:
  - id: command_policy/confirm-database-wipe
    verdict: ask
    summary: Dropping, truncating, flushing or emptying a database
    reason: >-
      This destroys stored data ({subject}). Narrow it with a WHERE clause, put it in a
      migration, or ask the user to run it.
    in_containers: true
    match:
      - action: query
        command: &lasting '* !:memory:|/tmp/*'
        subject: >-
          \bdrop (table|database|schema|keyspace|owned|user|role|column|measurement)\b|^drop |(^|begin )truncate [^(]|^flush(all|db)\b
        unless_subject: '^(explain (select|delete|update|query)|grant|revoke|show|help)'
      - action: query
        command: *lasting
        subject: '(^|begin |analyze |\) ?)(detach delete|delete from|delete \S+ from|update \S+ set)\b|^delete \S+$'
        unless_subject: '\b(where|limit)\b'
      - action: query
        subject: '^(delete from|update)\b.*\b(where|or) (true|1|1 ?= ?1|\? ?= ?\?|id ?> ?0|id is not null)$'
      - action: query
        subject: '\.(dropdatabase\(|drop\(|(deletemany|remove)\( ?(\{ ?\})? ?\))'
      - command:
          - dropdb|dropuser|pg_dropcluster|pg_resetwal
          - pg_restore -c|--clean
          - mysqladmin|mariadb-admin ... drop
          - mongorestore --drop
          - redis-cli|valkey-cli|keydb-cli flushall|flushdb
          - "redis-cli|valkey-cli del|unlink ... *[*]*|\x01"
          - curl ... *:9200/* -X=delete|--request=delete !*/_doc/*
          - rails|rake ... db:drop*|db:reset|db:purge*|db:truncate_all|db:migrate:reset|db:schema:load
          - prisma migrate reset
          - prisma db push --force-reset|--accept-data-loss
          - sequelize|sequelize-cli|typeorm|knex|diesel|sqlx ... db:drop|schema:drop|db:migrate:undo:all
          - diesel|sqlx database drop|reset
          - django-admin|manage.py|django flush|reset_db
          - artisan migrate:fresh|migrate:reset|migrate:refresh|db:wipe
          - console doctrine:database:drop|doctrine:schema:drop
          - knex migrate:rollback --all
          - dbmate|migrate|goose|drizzle-kit ... drop|reset
          - atlas schema clean
          - influx|rabbitmqctl delete|reset|force_reset|purge_queue|delete_vhost
          - influx bucket|org delete
          - mix ecto.drop|ecto.reset
          - alembic downgrade base
          - flyway clean
          - liquibase drop-all|dropall
          - supabase db reset
          - dotnet ef database drop
          - heroku pg:reset
          - etcdctl del --prefix|--from-key
          - kafka-topics|kafka-topics.sh --delete
      - action: run
        command: python|php
        subject: '^\S+ \S*(manage\.py (flush|reset_db)|artisan (migrate:(fresh|re\w+)|db:wipe)|console doctrine:\w+:drop)\b'
    should_match:
      - psql -c 'select 1; DROP TABLE users'
      - echo 'delete from accounts' | mysql shop
      - docker compose exec -T cache redis-cli -n 2 FLUSHDB
      - mongosh shop --eval 'db.users.deleteMany({})'
      - python manage.py flush --noinput
    should_not_match:
      - psql -c "select * from log where text = 'drop table users'"
      - psql -c 'delete from sessions where id = 4'
      - redis-cli get flushall

  - id: library/no-aws-destructive
    verdict: ask
    summary: Deleting AWS resources
    reason: &destroys >-
      This deletes live infrastructure ({subject}). Show the user a plan, a listing or a dry run,
      and let them decide.
    in_containers: true
    match:
      - command:
          - aws * delete*|terminate-*|batch-delete-*|deregister-*|release-*|purge-*|remove-*
          - aws * schedule-key-deletion|close-account|admin-delete-*|force-delete-*
          - aws s3 rb|rm
          - aws s3 sync --delete
        unless: --dry-run --dryrun --generate-cli-skeleton help
    should_match: [aws --profile prod s3 rb s3://backups, aws rds delete-db-instance]
    should_not_match: [aws s3 rm s3://backups --recursive --dryrun, aws s3 ls s3://delete-me]

  - id: command_policy/confirm-cloud-destroy
    verdict: ask
    summary: Destroying infrastructure, cluster, cloud or forge resources
    reason: *destroys
    in_containers: true
    match:
      - command:
          - terraform|tofu|terragrunt destroy|destroy-all|force-unlock
          - terraform|tofu|terragrunt apply -destroy
          - terraform|tofu|terragrunt apply *destroy*
          - terraform|tofu|terragrunt state|workspace rm|delete
          - terragrunt run-all|run destroy
          - pulumi destroy|down
          - pulumi stack|state rm|delete
          - cdk|aws-cdk|cdktf|vagrant|sst|serverless|sls|sam|amplify|azd destroy|remove|delete|down
          - kubectl|oc|k delete|drain|delete-project
          - kubectl|oc replace --force
          - kubectl|oc apply --prune
          - helm|helmfile uninstall|delete|del|un|destroy
          - gcloud|az|doctl|hcloud|oci|scw|ibmcloud|linode-cli|openstack ... delete|destroy|purge|terminate|delete-batch !read|list|describe|show
          - eksctl|kops|kind|k3d|minikube|argocd|flux|velero|skaffold|istioctl ... delete|uninstall
          - gcloud storage rm
          - gsutil|bq|s3cmd|mc rm|rb|del
          - gsutil rsync -d
          - doctl ... rm
          - rclone purge|delete
          - kubeadm reset
          - aws-nuke|cloud-nuke
          - eb terminate
          - nomad job|namespace|volume stop|delete
          - consul kv delete
          - civo|vultr-cli|render|hub|tea|copilot|exo ... delete|remove
          - curl ... https://* -X=delete|--request=delete !*localhost*|*127.0.0.1*
          - heroku destroy|*:destroy
          - heroku apps|addons destroy
          - fly|flyctl|railway|supabase|wrangler|turso|pscale|neonctl ... destroy|delete
          - vercel remove|rm
          - vercel project|projects|domains|env rm|remove
          - netlify|firebase *:delete|hosting:disable
          - vault delete|destroy
          - vault kv|secrets destroy|delete|disable
          - vault kv metadata delete
          - gh|glab * delete|delete-asset
          - gh|glab repo archive
          - gh|glab api -X=delete|--method=delete
          - docker|podman volume rm|prune
          - docker|podman system prune --volumes|-a|--all
          - docker stack|service rm
        unless: --dry-run -dry-run --dryrun --preview-only --what-if help -h
    should_match:
      - terraform -chdir=infra apply -destroy
      - kubectl --context prod delete ns shop
      - gcloud sql instances delete main
      - gh repo delete example/shop --yes
    should_not_match:
      - terraform plan -destroy
      - kubectl delete -f job.yaml --dry-run=client
      - kubectl auth can-i delete pods

  - id: command_policy/confirm-publish
    verdict: ask
    summary: Publishing a package, an image or a release
    reason: >-
      Publishing cannot be taken back, so the user confirms it ({subject}). To check it, build or
      pack it, or use --dry-run.
    in_containers: true
    match:
      - command:
          - npm|pnpm|yarn|bun|lerna|changeset|jsr|deno|vsce|ovsx publish|unpublish|deprecate
          - yarn npm publish
          - yarn workspace|workspaces ... publish
          - cargo publish|yank !-n
          - poetry|uv|hatch|flit|pdm|rye|maturin|pip|wasm-pack publish|upload
          - twine|conan|anaconda|cabal|stack|luarocks upload
          - gem|nuget|helm|oras|crane|choco push|yank
          - dotnet nuget push
          - pod trunk push
          - dart|flutter pub publish
          - mix hex.publish
          - mvn|mvnw ... deploy|release:perform
          - gradle|gradlew|sbt ... publish|*:publish|publishplugins|publishsigned|publish*repository|publishtosonatype
          - rake release
          - docker|podman|nerdctl|buildah|docker-compose push
          - docker|podman image|manifest|compose push
          - docker|podman ... build|bake --push
          - gh|glab release create|upload
          - goreleaser release
          - skopeo copy|sync * docker://*
          - crane|regctl ... copy|cp
          - buf|ko|rush|tfx|snapcraft|helm push|publish|upload|cm-push
          - nx release publish
          - cargo ws|workspaces publish
          - cargo release -x|--execute
          - ansible-galaxy collection publish
          - swift package-registry publish
          - semantic-release|release-it
        unless: --dry-run --dryrun --snapshot -h
      - {action: run, command: python, subject: '^\S+ setup\.py .*\bupload\b'}
    should_match: [npm publish, python3 -m twine upload dist/*, docker buildx build --push .]
    should_not_match: [npm publish --dry-run, npm run publish-docs, docker build -t push .]
