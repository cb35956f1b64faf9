#!/usr/bin/env python3
"""Usage: embed_packs.py OUTPUT.cc PACK.yaml... Writes the C++ that holds the built-in packs."""

import sys
from pathlib import Path

output, *packs = map(Path, sys.argv[1:])
items = "".join(f'{{"{pack.name}", R"pack({pack.read_text("utf-8")})pack"}},\n' for pack in packs)
output.write_text(
    '#include "policy/rules/rule.h"\n\n'
    "std::vector<agentjail::PackText> agentjail::rules::BuiltInPacks() {\n"
    f"return {{\n{items}}};\n}}\n",
    "utf-8",
)
