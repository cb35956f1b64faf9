#!/usr/bin/env python3
"""Usage: embed_page.py OUTPUT.cc FILE... Writes the C++ that holds the page's files."""

import sys
from pathlib import Path

TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}

output, *files = map(Path, sys.argv[1:])
items = "".join(
    f'{{"/{file.name}", "{TYPES[file.suffix]}", R"page({file.read_text("utf-8")})page"}},\n'
    for file in files
)
output.write_text(
    '#include "daemon/web/page_files.h"\n\n'
    "std::vector<agentjail::web::PageFile> agentjail::web::PageFiles() {\n"
    f"return {{\n{items}}};\n}}\n",
    "utf-8",
)
