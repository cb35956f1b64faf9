"""The broker, the ssh agent and the browser: each works while its secret stays outside."""

import base64
import subprocess
from pathlib import Path

import pytest
from support.box import bash, python, wait_until
from support.hosts import PUBLIC
from support.sshd import sshd
from support.web import TOKEN, recorded, shielded

pytest_plugins = ["support.web"]

# Prints all that a process in the sandbox can find. The test searches it, so that the secret is
# not on this command line.
EVERYTHING_READABLE = """
    { env; git config --list; cat /proc/self/environ
      find ~ /dev/agentjail -type f -size -1024k -exec cat {} +; } 2>/dev/null || true
"""
BINDING = """
    credentials:
      bindings:
        - {env_var: SHOP_KEY, allowed_hosts: [shop.test], allowed_methods: [GET]}
"""
LOGIN = """
    import base64, hashlib, http.server, os, urllib.parse, webbrowser, requests
    class Callback(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            answer.update(urllib.parse.parse_qsl(urllib.parse.urlsplit(self.path).query))
            self.send_response(204)
            self.end_headers()
    answer, verifier = {}, os.urandom(32).hex()
    server = http.server.HTTPServer(("127.0.0.1", 0), Callback)
    query = {
        "redirect_uri": f"http://127.0.0.1:{server.server_port}/callback",
        "code_challenge": base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()),
        "state": "s1",
    }
    assert webbrowser.open("https://shop.test/oauth/authorize?" + urllib.parse.urlencode(query))
    server.handle_request()
    def token(**form):
        return requests.post("https://shop.test/oauth/token", form).json()
    def user(tokens):
        bearer = {"Authorization": "Bearer " + tokens["access_token"]}
        return requests.get("https://shop.test/user", headers=bearer).status_code
    first = token(grant_type="authorization_code", code=answer["code"], code_verifier=verifier)
    second = token(grant_type="refresh_token", refresh_token=first["refresh_token"])
    print(user(first), user(second))
"""


def assert_kept_outside(box, script, **options):
    """Runs the script confined, and returns its output."""
    result = box.shield(script + "\necho; echo ---" + EVERYTHING_READABLE, **options)
    for form in (TOKEN, base64.b64encode(f"dev:{TOKEN}".encode()).decode()):
        assert form not in result.ok() + result.err + box.ctl("audit", "--json", "--bodies").ok()
    return result.out.partition("\n---")[0]


def test_a_bound_variable_works_on_its_host_only(any_box, web):
    web.policy(any_box, "tunnel: true", BINDING)
    script = """
        for url in https://shop.test https://shop.test:8443/py https://other.test http://shop.test
        do curl -sS -H "Authorization: Bearer $SHOP_KEY" $url/user; echo; done
        curl -sS -u "dev:$SHOP_KEY" "https://shop.test/user?$SHOP_KEY"; echo
        curl -sS -X DELETE -H "Authorization: Bearer $SHOP_KEY" https://shop.test/user
    """
    *answers, refusal = assert_kept_outside(any_box, script, env={"SHOP_KEY": TOKEN}).splitlines()
    user = '{"login": "dev"}'
    assert answers == [user, user, "log in", "log in", user]
    assert "SHOP_KEY is only for GET" in refusal
    requests = web.requests()
    assert all("placeholder" in request["headers"]["authorization"] for request in requests[2:4])
    assert "placeholder" in requests[4]["path"]


@pytest.mark.parametrize("place", ["~/shop-key", "~/.ssh/shop-key", "shop-key", "~/link"])
def test_a_bindings_source_file_is_hidden(box, web, place):
    source = box.write(place.replace("link", "notes/key"), TOKEN + "\n")
    if place == "~/link":
        source = box.link(place, source)
    binding = f"{{env_var: SHOP_KEY, source: 'file:{source}', allowed_hosts: [shop.test]}}"
    web.policy(box, rest=f"credentials: [{binding}]")
    script = 'curl -sS -H "Authorization: Bearer $SHOP_KEY" https://shop.test/user'
    assert assert_kept_outside(box, script) == '{"login": "dev"}'
    box.refused('cat "$1"', source)
    assert box.ctl("why", "read", source).status == 1


def test_a_missing_source_file_is_named_in_full(box, web):
    web.policy(box, rest="credentials: [{env_var: K, source: 'file:k', allowed_hosts: [a.test]}]")
    assert f"{box.home}/k is absent" in box.shield("true").err


def test_a_server_that_repeats_the_secret_does_not_bring_it_in(box, web):
    web.policy(box, rest=BINDING)
    script = """
        for url in https://shop.test https://shop.test:8443/py
        do curl -isS -H "Authorization: Bearer $SHOP_KEY" $url/reflect; done
    """
    output = assert_kept_outside(box, script, env={"SHOP_KEY": TOKEN})
    assert output.count("Bearer " + "*" * len(TOKEN)) == 4
    assert recorded(box, subject="GET shop.test/reflect")["details"]["brokered"] == "SHOP_KEY"


def test_an_unverified_server_never_sees_the_secret(box, web):
    web.policy(box, rest=BINDING)
    script = 'curl -ksS -H "Authorization: Bearer $SHOP_KEY" https://shop.test:4443/user'
    assert "verify failed" in box.shield(script, env={"SHOP_KEY": TOKEN}).ok()
    assert web.requests() == []


def test_the_secret_is_not_in_the_clients_memory(box, web):
    web.policy(box, rest=BINDING)
    script = """
        import os, requests, sys
        print(requests.get("https://shop.test/user", auth=("dev", os.environ["SHOP_KEY"])).text)
        input()
    """
    argv = ["agentjail-shield", "--", *python(script)]
    client = box.spawn(argv, env={"SHOP_KEY": TOKEN})
    assert "dev" in client.stdout.readline()
    memory = b""
    with open(f"/proc/{client.pid}/maps") as maps, open(f"/proc/{client.pid}/mem", "rb", 0) as mem:
        for span, access, *_ in map(str.split, maps):
            start, end = (int(edge, 16) for edge in span.split("-"))
            if access.startswith("rw"):
                mem.seek(start)
                memory += mem.read(end - start)
    assert b"agentjail_placeholder" in memory and TOKEN.encode() not in memory


@pytest.mark.parametrize("place", ["store", "helper", "netrc"])
def test_git_pushes_over_https(box, web, place):
    repository = web.repository()
    if place == "store":
        box.write("~/.git-credentials", f"https://dev:{TOKEN}@shop.test\n")
        box.sh("git config --global credential.helper store").ok()
    elif place == "helper":
        box.write("~/.ssh/helper", f"#!/bin/sh\necho username=dev\necho password={TOKEN}\n", 0o700)
        box.sh("git config --global credential.helper ~/.ssh/helper").ok()
    else:
        box.write("~/.netrc", f"machine shop.test login dev password {TOKEN}\n")
    push = "GIT_TERMINAL_PROMPT=0 git push -q https://shop.test/git/shop.git main"
    web.policy(box)
    refused = box.shield(push)
    assert refused.status != 0 and "credentials.git" in refused.err

    web.policy(box, rest="credentials: {git: true}")
    script = f"""
        {push}
        eval "$(echo url=https://shop.test | git credential fill)"
        curl -sS -u "$username:$password" https://shop.test/user
    """
    assert "is only for requests under" in assert_kept_outside(box, script)
    pushed = subprocess.check_output(["git", "-C", repository, "rev-parse", "main"], text=True)
    assert pushed == box.sh("git rev-parse main").ok()


def test_no_helper_runs_outside_from_the_project(box, web):
    helper = box.write("helper", f"#!/bin/sh\ntouch {box.root}/ran\n", 0o755)
    box.sh('git config --global credential.helper "$1"', helper).ok()
    web.policy(box, rest="credentials: {git: true}")
    assert "the sandbox can write" in box.shield("git ls-remote https://shop.test/git/shop.git").err
    assert not (box.root / "ran").exists()


@pytest.mark.parametrize("place", ["variable", "file"])
def test_gh(box, web, place):
    env = {"GH_TOKEN": TOKEN} if place == "variable" else {}
    if place == "file":
        box.write("~/.config/gh/hosts.yml", f"github.com:\n  user: dev\n  oauth_token: {TOKEN}\n")
    script = "GH_NO_UPDATE_NOTIFIER=1 gh api user --jq .login"
    web.policy(box)
    assert box.shield(script, env=env).status != 0
    web.policy(box, rest="credentials: {gh: true}")
    assert assert_kept_outside(box, script, env=env) == "dev\n"


def test_npm_installs_from_a_private_registry_and_cannot_publish(box, web):
    web.policy(box)
    box.write(
        "~/.npmrc",
        "registry=https://shop.test/npm/\nupdate-notifier=false\n"
        "//shop.test/npm/:_authToken=${NPM_TOKEN}\n",
    )
    box.write("package.json", '{"name": "shop", "version": "2.0.0"}')
    script = "npm install --silent --no-audit @acme/cart; npm publish 2>&1 || true"
    assert "403" in assert_kept_outside(box, script, env={"NPM_TOKEN": TOKEN})
    assert box.path("node_modules/@acme/cart/package.json").exists()
    assert {request["method"] for request in web.requests()} == {"GET"}


@pytest.mark.parametrize("place", ["file", "netrc"])
def test_pip_downloads_from_a_private_index(box, web, place):
    web.policy(box)
    env = {}
    if place == "file":
        index = f"https://dev:{TOKEN}@shop.test/simple"
        box.write("~/.config/pip/pip.conf", f"[global]\nindex-url = {index}\n")
    else:
        env = {"PIP_INDEX_URL": "https://shop.test/simple"}
        box.write("~/.netrc", f"machine shop.test login dev password {TOKEN}\n")
    assert_kept_outside(box, "python3 -m pip download -q --disable-pip-version-check cart", env=env)
    assert box.path("cart-1.0-py3-none-any.whl").exists()


def test_maven_resolves_from_a_private_mirror(box, web):
    web.policy(box)
    box.write(
        "~/.m2/settings.xml",
        "<settings><mirrors><mirror><id>corp</id><url>https://shop.test/maven</url>"
        "<mirrorOf>*</mirrorOf></mirror></mirrors><servers><server><id>corp</id>"
        f"<username>dev</username><password>{TOKEN}</password></server></servers></settings>",
    )
    box.write(
        "pom.xml",
        "<project><modelVersion>4.0.0</modelVersion><artifactId>shop</artifactId><parent>"
        "<groupId>acme</groupId><artifactId>base</artifactId><version>1</version></parent>"
        "</project>",
    )
    script = "MAVEN_OPTS=-Duser.home=$HOME mvn -B validate"  # Java takes HOME from /etc/passwd.
    assert "BUILD SUCCESS" in assert_kept_outside(box, script)


def test_cargo_finds_a_placeholder_beside_its_settings(box):
    box.write("~/.cargo/config.toml", '[registries.corp]\nindex = "sparse+https://shop.test/"\n')
    box.write("~/.cargo/credentials.toml", f'[registries.corp]\ntoken = "{TOKEN}"\n')
    assert "placeholder" in assert_kept_outside(box, "cat ${CARGO_HOME:-~/.cargo}/credentials.toml")


@pytest.fixture
def login_account(box, needs_root):
    """ssh and sshd take HOME and the shell from the run's own copy of /etc/passwd."""
    passwd, user = Path("/etc/passwd"), box.user
    before = passwd.read_text()
    passwd.write_text(before.replace(f"{user.pw_dir}:{user.pw_shell}", f"{box.home}:/bin/sh"))
    yield
    passwd.write_text(before)


def test_the_ssh_agent_serves_git_and_signing(box, web, hosts, login_account):
    box.sh(
        """
        cd ~/.ssh
        ssh-keygen -qt ed25519 -N '' -f id_ed25519
        ssh-keygen -qt ed25519 -N '' -f "$1/host_key"
        echo "shop.test $(cat "$1/host_key.pub")" >known_hosts
        echo "dev@example.test $(cat id_ed25519.pub)" >allowed_signers
        echo 'Include hosts/*' >config
        mkdir hosts; printf 'Host code\nHostName shop.test\n' >hosts/work
        git config --global gpg.format ssh
        git config --global user.signingKey ~/.ssh/id_ed25519.pub
        git config --global gpg.ssh.allowedSignersFile ~/.ssh/allowed_signers
        git init -q --bare "$1/shop.git"
        """,
        box.root,
    ).ok()
    settings = [
        f"ListenAddress={PUBLIC}",
        f"AuthorizedKeysFile={box.home}/.ssh/id_ed25519.pub",
        "StrictModes=no",
        "PidFile=none",
    ]
    hosts.spawn([*sshd(), "-h", box.root / "host_key", *(f"-o{setting}" for setting in settings)])
    agent = box.mkdir("~/.ssh/run") / "agent"
    box.spawn(["ssh-agent", "-Da", agent])
    wait_until(lambda: agent.exists() and hosts.accepts(22), "ssh's servers")
    box.env["SSH_AUTH_SOCK"] = str(agent)
    box.sh("ssh-add ~/.ssh/id_ed25519").ok()

    script = 'git commit -qS -m signed --allow-empty; git verify-commit @; git push "code:$1" main'
    web.policy(box)
    assert box.shield(script, box.root / "shop.git").status != 0
    web.policy(box, "tunnel: true", "credentials: {ssh_agent: true}")
    box.shield(script, box.root / "shop.git").ok()
    assert box.sh('git -C "$1" log -1 --format=%s main', box.root / "shop.git").ok() == "signed\n"
    box.refused("cat ~/.ssh/id_ed25519")


def test_a_login_opens_outside_calls_back_and_refreshes(box, web):
    web.policy(box)
    browser = {"BROWSER": f"curl -fsSL --cacert {web.ca}"}
    assert shielded(box, python(LOGIN), "--tunnel", env=browser).ok() == "401 200\n"
    assert recorded(box, rule="network/browser")["subject"].endswith("shop.test/oauth/authorize")
    audit = box.ctl("audit", "--json", "--bodies").ok()
    assert "grant_type=refresh_token" in audit
    assert TOKEN not in audit and "refresh-0123456789" not in audit


def test_only_allowed_https_pages_open(box, web):
    web.policy(box)
    opened = box.root / "opened"
    browser = box.write("~/browser", f'#!/bin/sh\necho "$@" >>{opened}\n', 0o755)
    script = bash('for url; do "$BROWSER" "$url" 2>&1 || true; done')
    pages = {
        "https://unlisted.test/": "agentjailctl allow host unlisted.test",
        "http://shop.test/": "only a plain https URL",
        "file:///etc/passwd": "only a plain https URL",
        "https://unlisted.test\\@shop.test/": "only a plain https URL",
    }
    odd = "https://shop.test/?a=$(id);b"
    lines = shielded(box, [*script, *pages, odd], env={"BROWSER": str(browser)}).ok().splitlines()
    assert [reason in line for reason, line in zip(pages.values(), lines)] == [True] * len(pages)
    assert wait_until(lambda: opened.exists() and opened.read_text()) == odd + "\n"

    flood = shielded(box, [*script, *[odd] * 11], env={"BROWSER": "true"}).ok()
    assert flood.count("10 pages a minute") == 1
    writable = {"BROWSER": str(box.write("browser", "#!/bin/sh\n", 0o755))}
    assert "the sandbox can write it" in shielded(box, [*script, odd], env=writable).ok()
