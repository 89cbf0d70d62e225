"""A file as code: its syntax tree, and what is left of it without comments, docstrings and layout."""

import ast
import hashlib
import re
import threading
import warnings
from functools import lru_cache
from pathlib import PurePath

from .config_literals import config_error

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

_NAME = "<script>"
_PARSER = threading.Lock()  # CPython's parser keeps its recursion depth where other threads can change it
warnings.filterwarnings("ignore", module=_NAME)  # a doubtful escape in a script is not ours to print

_STRING = r""""(?:\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])*+'"""
_HASH_COMMENT, _SLASH_COMMENT = r"(?<!\S)#.*", r"//.*|/\*(?s:.*?)(?:\*/|\Z)"
_COMMENTS = {
    **dict.fromkeys(".py .sh .yaml .yml .toml .ini .cfg .gin .r .jl .rb".split(), _HASH_COMMENT),  # noqa: SIM905
    **dict.fromkeys(".c .cc .cpp .h .cu .go .rs .js .ts .java .swift".split(), _SLASH_COMMENT),  # noqa: SIM905
}
_SHEBANG = re.compile(r"#!.*python")
_FIELDS_OF_NO_MEANING = {"ctx", "kind", "type_comment", "type_ignores"}
_END = ")"


def is_python(path: str, script: str) -> bool:
    return PurePath(path).suffix.lower() == ".py" or bool(_SHEBANG.match(script))


def parse(script: str) -> ast.Module | None:
    """The script's tree, which is shared and must not be changed; None where it is not valid Python."""
    tree = _tree_or_error(script)
    return tree if isinstance(tree, ast.Module) else None


def python_tree(path: str, script: str) -> ast.Module | None:
    """As `parse`, for a file that may be in another language."""
    return parse(script) if is_python(path, script) else None


def last_name(node: ast.expr) -> str:
    """`Adam` for `torch.optim.Adam`; empty for what has no name."""
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def syntax_error(path: str, script: str) -> str | None:
    """Why a Python, YAML, TOML or JSON file is invalid. Python is compiled, to find a stray `return` too."""
    if not is_python(path, script):
        return config_error(path, script)
    if isinstance(tree := _tree_or_error(script), str):
        return tree
    try:
        with _PARSER:
            compile(script, _NAME, "exec", dont_inherit=True)
    except (SyntaxError, RecursionError, MemoryError) as error:
        return _worded(error)
    return None


@lru_cache(8)
def _tree_or_error(script: str) -> ast.Module | str:
    try:
        with _PARSER:
            return ast.parse(script, _NAME)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return _worded(error)


def _worded(error: Exception) -> str:
    if isinstance(error, SyntaxError):
        return f"{error.msg} (line {error.lineno})" if error.lineno else error.msg
    return str(error) if isinstance(error, ValueError) else "it is nested too deeply"


def fingerprint(path: str, script: str, docstrings: bool = False) -> str:
    """Equal for scripts that differ only in comments or layout, on any version of Python.

    With `docstrings`, those of functions and classes count, as a tool's description or a prompt can be one.
    """
    code, _, with_docstrings = _measured(path, script)
    return with_docstrings if docstrings else code


def size(path: str, script: str) -> int:
    """Tokens of code: names, values, operators and statements."""
    return _measured(path, script)[1]


@lru_cache(512)
def _measured(path: str, script: str) -> tuple[str, int, str]:
    tree = python_tree(path, script)
    tokens, count, docstrings = _tree_tokens(tree) if tree else (*_text_tokens(path, script), [])
    return _digest(tokens), count, _digest(tokens + docstrings)


def _digest(tokens: list[str]) -> str:
    return hashlib.sha256("\0".join(tokens).encode(errors="surrogatepass")).hexdigest()[:20]


def _tree_tokens(tree: ast.Module) -> tuple[list[str], int, list[str]]:
    """Like ast.dump, whose text changes between versions, but without empty fields and without recursion."""
    tokens: list[str] = []
    docstrings: list[str] = []
    count = 0
    stack: list[ast.AST | str | None] = [tree]
    while stack:
        node = stack.pop()
        if not isinstance(node, ast.AST):
            tokens.append(str(node))
        elif not _is_bare_string(node):
            count += 1
            tokens.append(type(node).__name__)
            stack.append(_END)
            stack += _parts(node)
            if isinstance(node, Definition):
                docstrings += filter(None, [ast.get_docstring(node)])
    return tokens, count - 1, docstrings


def _is_bare_string(node: ast.AST) -> bool:
    return type(node) is ast.Expr and type(node.value) is ast.Constant and type(node.value.value) is str


def _parts(node: ast.AST) -> list[ast.AST | str | None]:
    if type(node) is ast.Name:
        return [node.id]
    if type(node) is ast.Constant:
        return [hex(node.value) if type(node.value) is int else ascii(node.value)]
    if type(node) is ast.JoinedStr:  # some versions pad an f-string with empty pieces
        return [piece for piece in node.values if getattr(piece, "value", None) != ""]
    parts: list[ast.AST | str | None] = []
    for field in node._fields:
        value = getattr(node, field, None)
        if value is None or value == [] or field in _FIELDS_OF_NO_MEANING:
            continue
        if type(value) is list:
            parts += value
            parts.append(field)
        else:
            parts += (value, field)
    return parts


def _text_tokens(path: str, script: str) -> tuple[list[str], int]:
    """Indentation and line ends count, since in an unknown language they may have a meaning."""
    if comment := _COMMENTS.get(PurePath(path).suffix.lower()):
        script = re.sub(f"({_STRING})|{comment}", lambda found: found[1] or "", script)
    tokens: list[str] = []
    lines = [line for line in script.splitlines() if line.strip()]
    for line in lines:
        indent = len(line) - len(line.lstrip())
        tokens += (f"\n{indent}", *re.findall(rf"{_STRING}|\w+|\S", line))
    return tokens, len(tokens) - len(lines)
