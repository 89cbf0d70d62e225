"""Constants whose value no run uses, as far as the command and the files show."""

import ast
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from ...script.config_literals import format_of
from ...script.constants import Constant, words
from ...script.edits import Files
from ...script.source import last_name, python_tree
from .names import only_measures


class Overrides:
    def __init__(self, files: Files, command: str, constants: Sequence[Constant]) -> None:
        self.files, self.command = files, command
        self.trees = {path: tree for path, text in files.items() if (tree := python_tree(path, text))}
        self.read = {path: {*_names_read(tree)} for path, tree in self.trees.items()}
        self.calls = [
            node for tree in self.trees.values() for node in ast.walk(tree) if type(node) is ast.Call
        ]
        self.by_key: dict[str, list[Constant]] = {}
        for constant in constants:
            self.by_key.setdefault(constant.key, []).append(constant)

    def reason(self, constant: Constant) -> str | None:
        """Why a change of it would do nothing."""
        if self.is_set_by_command(constant):
            return "the command sets it"
        if other := self._chosen_instead(constant.path):
            return f"the command uses {other}"
        if other := self._set_by(constant):
            return f"{other} sets it"
        if constant.kind == "default" and self._is_always_given(constant):
            return "every call sets it"
        if constant.kind == "module" and not self._is_read(constant):
            return "training does not read it"
        return None

    def is_set_by_command(self, constant: Constant) -> bool:
        """As --lr 0.1, -l 0.1, LR=0.1 or model.lr=0.1."""
        if constant.kind == "argument":
            return False
        for flag, assigned in re.findall(r"(?<![\w./-])(?:(--?[A-Za-z][\w.-]*)|([\w.]+)=)", self.command):
            given = (flag or assigned).lstrip("-").replace("-", "_").lower()
            owner, _, key = given.rpartition(".")
            place = f"{constant.path} {constant.owner}".lower()
            is_named = key == constant.key.lower() and all(part in place for part in owner.split("."))
            # One letter is python's -c or -m, unless the script has such an option.
            if flag in constant.flags or (is_named and not re.fullmatch(r"-\w", flag)):
                return True
        return False

    def _chosen_instead(self, path: str) -> str | None:
        """For one of several configurations in a folder, of which the command names another."""
        if not format_of(path) or self._is_named(path):
            return None
        here = PurePath(path)
        mention = re.compile(rf"\b{re.escape(here.stem)}\b")
        if any(mention.search(text) for other, text in self.files.items() if other != path):
            return None
        beside = (one for one in self.files if format_of(one) and PurePath(one).parent == here.parent)
        return next(filter(self._is_named, beside), None)

    def _is_named(self, path: str) -> bool:
        name = PurePath(path)
        return bool(re.search(rf"={re.escape(name.stem)}\b|\b{re.escape(name.name)}\b", self.command))

    def _set_by(self, constant: Constant) -> str | None:
        """A configuration outranks the code's options and defaults. Any other value outranks a default."""
        for other in self.by_key[constant.key]:
            if other.kind == "config" and not self._chosen_instead(other.path):
                is_above = constant.kind in ("option", "default")
            elif other.kind == "module" and self._is_named(other.path) and not self.read.get(other.path):
                is_above = constant.kind in ("option", "default", "module") and constant.path != other.path
            else:
                is_above = constant.kind == "default" and other.kind in ("module", "option", "variable")
                is_above = is_above and any(
                    not one.arg for call in self._calls(constant) for one in call.keywords
                )
            if is_above:
                return other.path if other.path != constant.path else other.name
        return None

    def _calls(self, constant: Constant) -> list[ast.Call]:
        return [call for call in self.calls if last_name(call.func) == constant.owner]

    def _is_always_given(self, constant: Constant) -> bool:
        calls, place = self._calls(constant), self._place(constant)
        return bool(calls) and all(
            len(call.args) > place or any(one.arg == constant.key for one in call.keywords) for call in calls
        )

    def _place(self, constant: Constant) -> float:
        """Among its function's positional parameters."""
        function = constant.scope.rpartition(" ")[2]
        for node in ast.walk(self.trees[constant.path]) if constant.path in self.trees else ():
            if isinstance(node, ast.FunctionDef) and node.name == function:
                names = [one.arg for one in (*node.args.posonlyargs, *node.args.args) if one.arg != "self"]
                if constant.key in names:
                    return names.index(constant.key)
        return float("inf")

    def _is_read(self, constant: Constant) -> bool:
        """A file that reads none of its constants holds them for another, which may not be editable."""
        own = (one.name for same in self.by_key.values() for one in same if one.path == constant.path)
        here = self.read.get(constant.path, set())
        return any(constant.name in names for names in self.read.values()) or here.isdisjoint(own)


def _names_read(tree: ast.Module) -> Iterator[str]:
    """Outside of evaluation."""
    stack: list[ast.AST] = [tree]
    while stack:
        match node := stack.pop():
            case ast.Name(id=name, ctx=ast.Load()) | ast.Attribute(attr=name) | ast.alias(name=name):
                yield name
            case ast.FunctionDef(name=name) if only_measures(words(name)):
                continue
        stack += ast.iter_child_nodes(node)
