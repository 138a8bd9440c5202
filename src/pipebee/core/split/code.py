"""Source code as top-level definitions, each with the comments above it. Only its layout is read."""

import os
import re
from collections.abc import Iterable, Iterator

from pipebee.core.source import Source
from pipebee.core.split.plain import LineBuffer, Pieces

_PYTHON_LIKE = ".py .pyi .pyw .pyx .toml .jl .ex .exs .bzl"
_C_LIKE = """.c .h .cc .cpp .cxx .hpp .hh .cu .cs .java .kt .kts .scala .swift .go .rs .js .mjs .cjs .jsx .ts .tsx
    .dart .php .css .scss .less .proto .groovy .gradle .zig .sql .mm"""
_OTHERS = """.sh .bash .zsh .fish .ps1 .rb .pl .pm .r .lua .hs .ml .erl .clj .el .lisp .tcl .awk .vim .nix .tf .mk
    .cmake .yaml .yml .ini .cfg .conf .ss"""
_FILE_NAMES = ("makefile", "gnumakefile", "dockerfile", "rakefile", "gemfile", "justfile", "cmakelists.txt")
_LONGEST_LINE = 10_000  # a longer one is generated, and not worth reading closely

_STRING = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
# The group is what opens a string or a comment of several lines; the other choices only hide such a mark.
_PYTHON_MARKS = re.compile(rf"(\"\"\"|''')|#.*|{_STRING}")
_C_MARKS = re.compile(rf"(\"\"\"|/\*|`)|\\.|//.*|{_STRING}")
_HERE_DOCUMENT = re.compile(r"""^\s*#.*|(?<!<)<<[-~]?['"]?([A-Z_]+)\b""")
_COMMENT = re.compile(r"#(?!\s*(?:include|define|if|endif|pragma)\b)|//|/\*|--|;|%")
_DEFINITION = re.compile(
    r"(?:(?:export|default|pub(?:\(\w+\))?|public|private|static|async|local|abstract|final)\s+)*"
    r"(?:def|class|func|fn|fun|function|impl|struct|enum|trait|interface|module|sub|defmodule)\b"
    r"|(?!import\b|use\b).*\{\s*$|[\w.-]+:(?:\s|$)|\[.+\]$|\(def|if __name__|(?i:create|alter|select|insert|with) "
)
_OPENS_BODY = re.compile(r"(?!namespace\b|extern\b|[#/]).*\{\s*$")
_GOES_ON = re.compile(r"[\s{})\]]|(?:else|elif|except|finally|end|fi|done|esac)\b")

_SURELY_CODE = re.compile(
    r"(?:async )?def \w+\(|class \w+(?:\(.*\))?:$|import [\w.]+(?:(?:, | as )[\w.]+)*;?$|from [\w.]+ import [\w(*]"
    r"""|#include [<"]|package [\w.]+;?$|import .*['"];?$|use \w+::|[\w ]*\b(?:func|fn|function|class)\b.*\{$"""
    r"|[\w *]+\(.*\) ?\{$|#(?:ifn?def|define) \w|(?:const|let|var) .* = |module\.exports\b|typedef .*[;{]$"
)
_STATEMENT = re.compile(
    r"\s*(?:[\w.\[\]]+ [-+|]?= \S|(?:if|for|while|with) .*:$|return\b|[\w.]+\(.*\)$|[^{]*(?:[{}]|\);)$)"
)


def has_code_name(name: str, suffix: str) -> bool:
    return suffix in f"{_PYTHON_LIKE} {_C_LIKE} {_OTHERS}".split() or os.path.basename(name).lower() in _FILE_NAMES


def is_code(lines: list[str]) -> bool:
    """Whether lines from outside any Markdown fence are a program."""
    sure = sum(bool(_SURELY_CODE.match(line[:200])) for line in lines)
    statements = sum(bool(_STATEMENT.match(line[:200])) for line in lines)
    return sure > 1 or (sure + statements > 1 and (sure + statements) * (5 if sure else 2) > len(lines))


def opens_as_code(lines: list[str]) -> bool:
    """Whether the first line is one that a document would not start with, whatever markup the comments use."""
    return lines[0].startswith(("#", '"""', 'r"""', "'''", "/*", "//")) or bool(_SURELY_CODE.match(lines[0][:200]))


def definitions(source: Source) -> Pieces:
    """Each definition, and each run of other statements between them."""
    piece, block = LineBuffer(source.name), LineBuffer(source.name)
    piece_defines = block_defines = has_code = in_body = False
    after_blank = True

    def end_block() -> Pieces:
        if piece_defines or block_defines:
            yield from piece.take()
        piece.absorb(block)

    for number, (line, is_quoted) in enumerate(_marked(source.lines(), _marks(source)), 1):
        at_margin = bool(line[:1].strip()) and not is_quoted
        if line[:1].isspace() and line.strip() and not has_code and piece.lines:  # the comments were inside a body
            piece.absorb(block)
            block, piece, has_code, block_defines, piece_defines = piece, block, True, piece_defines, False
        if at_margin and after_blank and has_code and not in_body and not _GOES_ON.match(line):
            yield from end_block()
            piece_defines, block_defines, has_code = block_defines, False, False
        if at_margin and not _COMMENT.match(line):
            has_code = True
            block_defines = block_defines or bool(_DEFINITION.match(line))
            in_body = bool(_OPENS_BODY.match(line)) or (in_body and line[0] not in "})]")
        after_blank = not line.strip()
        block.add(number, line)
    yield from end_block()
    yield from piece.take()


def _marks(source: Source) -> re.Pattern[str]:
    if source.suffix in _C_LIKE.split():
        return _C_MARKS
    if source.suffix in _OTHERS.split() or re.match(r"#!.*sh\b", source.head_text()):
        return _HERE_DOCUMENT
    has_braces = re.search(r"(?m)^(?:func |package |#include)|\) ?\{$", source.head_text())
    return _C_MARKS if has_braces and source.suffix not in _PYTHON_LIKE.split() else _PYTHON_MARKS


def _marked(lines: Iterable[str], marks: re.Pattern[str]) -> Iterator[tuple[str, bool]]:
    """Each line, and whether it begins inside a string or a comment of several lines."""
    closer = ""
    for line in lines:
        yield line, bool(closer)
        at = 0
        while True:
            if closer:
                if (end := line.find(closer, at)) < 0:
                    break
                at, closer = end + len(closer), ""
            if len(line) > _LONGEST_LINE or not (mark := marks.search(line, at)):
                break
            at, closer = mark.end(), "*/" if mark[1] == "/*" else mark[1] or ""
