"""Real toolchains work with no policy file."""

import json
import os
import shutil
import zipfile

import pytest
from support.box import bash
from support.hosts import Hello

MAVEN_JARS = "/usr/share/maven-repo"  # Debian's own builds of Maven's plugins.


@pytest.fixture
def needs(box):
    def require(*programs):
        for program in programs:
            if not shutil.which(program, path=box.env["PATH"]):
                pytest.skip(f"{program} is not installed; scripts/test installs it")

    return require


def serve_files(hosts, root):
    class Files(Hello):
        def do_GET(self):
            path = f"{root}{self.path}"
            found = os.path.isfile(path)
            body = open(path, "rb").read() if found else b""
            self.send_response(200 if found else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    hosts.http(handler=Files)


@pytest.mark.parametrize("wrapper", ["agentjail-shield", "permish --write --net"])
def test_npm_installs_from_the_users_own_registry(box, hosts, needs, wrapper):
    needs("npm")
    registry = f"http://{hosts.name('packages.example.test')}"
    manifest = {"name": "dep", "version": "1.0.0", "scripts": {"postinstall": "echo built > made"}}
    box.write("~/site/package/package.json", json.dumps(manifest))
    box.write("~/site/package/index.js", "module.exports = 'from dep';")
    box.sh("tar -C ~/site -czf ~/site/dep.tgz package").ok()
    release = manifest | {"dist": {"tarball": f"{registry}/dep.tgz"}}
    box.write(
        "~/site/dep",
        json.dumps(
            {"name": "dep", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": release}}
        ),
    )
    serve_files(hosts, box.path("~/site"))
    box.write("~/.npmrc", f"registry={registry}/\n")
    box.write("package.json", "{}")
    script = """
        npm install --no-audit --no-update-notifier dep >&2
        node -p 'require("dep")'; cat node_modules/dep/made
    """
    # permish shows no ~/.npmrc.
    env = {"npm_config_registry": registry} if "permish" in wrapper else {}
    assert box.run([*wrapper.split(), "--", *bash(script)], env=env).ok() == "from dep\nbuilt\n"


def test_pip_in_a_venv(box):
    with zipfile.ZipFile(box.path("dep-1.0-py3-none-any.whl"), "w") as wheel:
        wheel.writestr("dep.py", "print('from dep')")
        wheel.writestr(
            "dep-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: dep\nVersion: 1.0\n"
        )
        wheel.writestr("dep-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("dep-1.0.dist-info/RECORD", "")
    script = (
        "/usr/bin/python3 -m venv .venv; .venv/bin/pip -q install --no-index dep-*.whl;"
        " .venv/bin/python -m dep"
    )
    result = box.shield(script)
    assert (result.ok(), result.err) == ("from dep\n", "")


def test_cargo(box, needs):
    needs("cargo")
    script = """
        cargo new -q --lib /tmp/$1/dep; trap 'rm -rf /tmp/$1' EXIT
        git -C /tmp/$1/dep add -A; git -C /tmp/$1/dep commit -qm dep
        cargo init -q --name shop; echo "dep = { git = 'file:///tmp/$1/dep' }" >> Cargo.toml
        cargo run -q; ls ~/.cargo/git
    """
    assert box.shield(script, box.canary).ok().startswith("Hello, world!\n")
    assert not box.path("~/.cargo").exists()


def test_go(box, hosts, needs):
    needs("go")
    versions = box.mkdir("~/site/example.test/dep/@v")
    box.write(versions / "v1.0.0.mod", "module example.test/dep\n")
    box.write(versions / "v1.0.0.info", '{"Version": "v1.0.0"}')
    with zipfile.ZipFile(versions / "v1.0.0.zip", "w") as module:
        module.writestr("example.test/dep@v1.0.0/dep.go", 'package dep\nconst Word = "from dep"\n')
    serve_files(hosts, box.path("~/site"))
    box.write("go.mod", "module shop\ngo 1.19\nrequire example.test/dep v1.0.0\n")
    box.write(
        "main.go", 'package main\nimport "example.test/dep"\nfunc main() { println(dep.Word) }\n'
    )
    # The test host stands in for a proxy that the built-in list allows.
    env = {
        "GOPROXY": f"http://{hosts.name('proxy.golang.org')}",
        "GONOSUMDB": "*",
        "GOFLAGS": "-mod=mod",
    }
    assert box.shield("go run . 2>&1", env=env).ok().endswith("from dep\n")
    assert not box.path("~/go").exists()


def test_maven_downloads_its_plugins_and_compiles(box, hosts, needs):
    needs("mvn", "javac")
    plugin = f"{MAVEN_JARS}/org/apache/maven/plugins/maven-compiler-plugin"
    if not os.path.isdir(plugin):
        pytest.skip("libmaven-compiler-plugin-java is not installed; scripts/test installs it")
    serve_files(hosts, MAVEN_JARS)
    url = f"<url>http://{hosts.name('jars.example.test')}</url>"
    box.policy("network:\n  extra_hosts: [jars.example.test]\n")
    mirror = f"<mirror><id>test</id><mirrorOf>*</mirrorOf>{url}</mirror>"
    box.write("settings.xml", f"<settings><mirrors>{mirror}</mirrors></settings>")
    box.write(
        "src/main/java/Shop.java",
        'class Shop { public static void main(String[] a) { System.out.println("hello"); } }',
    )
    pom = """<project>
      <modelVersion>4.0.0</modelVersion>
      <groupId>test</groupId><artifactId>shop</artifactId><version>1</version>
      <properties><maven.compiler.release>11</maven.compiler.release></properties>
    </project>"""
    box.write("pom.xml", pom)
    goal = f"org.apache.maven.plugins:maven-compiler-plugin:{max(os.listdir(plugin))}:compile"
    # Java takes the home directory from passwd, which does not know the throw-away one.
    script = 'mvn -q -B -gs settings.xml "$1" >&2; java -cp target/classes Shop; ls ~/.m2'
    assert (
        box.shield(script, goal, env={"MAVEN_OPTS": f"-Duser.home={box.home}"}).ok()
        == "hello\nrepository\n"
    )
    assert not box.path("~/.m2").exists()


def test_cmake_and_meson(box, needs):
    needs("cmake", "meson", "ninja")
    box.write("main.c", '#include <stdio.h>\nint main(void) { puts("hello"); }\n')
    box.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.13)\nproject(shop C)\nadd_executable(shop main.c)\n",
    )
    box.write("meson.build", "project('shop', 'c')\ntest('runs', executable('shop', 'main.c'))\n")
    script = (
        "{ cmake -GNinja -B one; cmake --build one; meson setup two; meson test -C two; } >&2;"
        " one/shop; two/shop"
    )
    assert box.shield(script).ok() == "hello\nhello\n"


def test_gdb_and_address_sanitizer(any_box, needs):
    needs("gdb")
    any_box.write(
        "leak.c",
        (
            "#include <stdlib.h>\nvoid *kept;\nint main(int n, char **v) { kept = malloc(7); if (n"
            " > 1) kept = 0; }\n"
        ),
    )
    script = """
        cc -g -o plain leak.c; gdb -batch -ex 'break main' -ex run -ex 'print n' ./plain | tail -1
        cc -fsanitize=address -o checked leak.c; ./checked
        ./checked leak 2>&1 | grep -o '7 byte(s) leaked'
    """
    assert any_box.shield(script).ok() == "$1 = 1\n7 byte(s) leaked\n"


def test_headless_chromium_with_its_own_sandbox(box, needs):
    needs("chromium")
    box.write("index.html", "<body><script>document.body.textContent = 6 * 7</script>")
    script = """
        python3 -m http.server 4321 2> /dev/null > /dev/null &
        until curl -so /dev/null localhost:4321; do sleep 0.05; done
        chromium --headless --dump-dom http://localhost:4321/
    """
    assert "<body>42</body>" in box.shield(script).ok()
