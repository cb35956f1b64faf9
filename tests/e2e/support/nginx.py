"""nginx with TLS and HTTP/2 on a test host, under a company's CA."""

import subprocess
from pathlib import Path

from .box import wait_until
from .hosts import PUBLIC, Hosts

NAMES = ["shop.test", "other.test", "github.com", "api.github.com"]
NGINX_PORT = 8443
NGINX_CONFIG = """
daemon off; master_process off; pid {root}/nginx.pid; error_log {root}/nginx.log;
events {{ worker_connections 2048; }}
http {{
  access_log off; client_max_body_size 0; client_header_timeout 1h; root {root}/www;
  client_body_temp_path {root}/t; proxy_temp_path {root}/t; fastcgi_temp_path {root}/t;
  uwsgi_temp_path {root}/t; scgi_temp_path {root}/t;
  server {{
    listen {address}:{port} ssl http2;
    ssl_protocols TLSv1.2 TLSv1.3; keepalive_requests {requests};
    ssl_certificate {root}/server.pem; ssl_certificate_key {root}/server.pem;
    location /py/ {{ proxy_pass http://{address}/; proxy_buffering off; }}
  }}
}}
"""


def make_certificate(path: Path, subject: str, *options: object) -> None:
    """Writes a certificate and its key to one file."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout -"
    argv = [*command.split(), "-subj", f"/CN={subject}", *map(str, options)]
    path.write_bytes(subprocess.run(argv, check=True, capture_output=True).stdout)


def make_certificates(root: Path) -> Path:
    """Writes server.pem and the self-signed rogue.pem. Returns the file of server.pem's CA."""
    names = ["-addext", "subjectAltName=" + ",".join(f"DNS:{name}" for name in NAMES)]
    leaf = [*names, "-addext", "basicConstraints=CA:FALSE"]
    signer = root / "signer.pem"
    make_certificate(signer, "Company CA")
    make_certificate(root / "server.pem", NAMES[0], *leaf, "-CA", signer)
    make_certificate(root / "rogue.pem", NAMES[0], *leaf)
    subprocess.run(["openssl", "x509", "-in", signer, "-out", root / "ca.pem"], check=True)
    return root / "ca.pem"


def start_nginx(hosts: Hosts, root: Path, requests: int = 1000) -> None:
    """Serves root/www, and closes a connection after that many requests."""
    (root / "www").mkdir(exist_ok=True)
    config = NGINX_CONFIG.format(root=root, address=PUBLIC, port=NGINX_PORT, requests=requests)
    (root / "nginx.conf").write_text(config)
    hosts.spawn(["nginx", "-e", root / "nginx.log", "-c", root / "nginx.conf"])
    wait_until(lambda: hosts.accepts(NGINX_PORT), "nginx")
