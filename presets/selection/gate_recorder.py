"""Records which functions of the repository each test file runs, and which of its files it reads.

Each module of the repository is compiled with a probe at the start of every function. All test files share one
process, so a value that one of them computes may serve another. Further probes therefore follow each statement that may
keep a value.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import hashlib
import linecache
import marshal
import os
import re
import sys
from collections import Counter, defaultdict
from importlib.machinery import SourceFileLoader
from types import CodeType, FrameType, ModuleType
from typing import Any, Callable, Iterator, Set, Tuple

# A key is a path, this separator, and a function's qualified name or one of the marks below.
SEPARATOR = "\0"
LOADED, LOADED_LATE, READ, CHILDREN = "<loaded>", "<loaded late>", "*", "&"
# Moments, beside those that the id of a frame or a fixture stands for. The second is also the start of a test.
NEVER, LAST_STORE = 0, 1

MEMOISES = re.compile("cache|memo|lazy|once|singleton|reify", re.IGNORECASE)
MEMOISERS = {"cache", "lru_cache", "cached", "cached_property", "memoize", "memoise", "once", "SimpleLazyObject"}
MUTATES = re.compile(
    "append|extend|insert|add|update|set|put|store|save|register|configure|get_or_|pop|remove|clear|discard"
)
# Modules of the standard library that open a file for their caller and keep nothing of it.
PASSES_ON = re.compile(
    r"(pathlib|os|glob|codecs|shutil|configparser|runpy|pkgutil|zipfile|gzip|importlib\.resources)\b"
)
IS_MISSING = re.compile(r"(self|cls)\.\w+ is None|(.* )?not (in |hasattr\()?(self|cls)(\.\w+|, .*)")
CALLS_OWN = re.compile(r"(await )?((self|cls)\.\w+\(|\w+\((self|cls)[,)])")
READS = {"open", "os.listdir", "os.scandir"}
STARTS = {"subprocess.Popen", "os.system", "os.posix_spawn", "os.exec", "os.spawn"}
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
# A module's code, the modules that it imports, and the functions that it memoises by a call.
Compiled = Tuple[CodeType, Set[str], Set[str]]


def blocks_of(statement: ast.AST) -> Iterator[list[ast.stmt]]:
    for part in (statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())):
        for name in ("body", "orelse", "finalbody"):
            if getattr(part, name, None):
                yield getattr(part, name)


def statements_of(block: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Those of one scope, without what its functions and classes hold."""
    for statement in block:
        yield statement
        if not isinstance(statement, (*FUNCTIONS, ast.ClassDef)):
            for inner in blocks_of(statement):
                yield from statements_of(inner)


def words_in(node: ast.AST) -> set[str]:
    found = (getattr(part, name, None) for part in ast.walk(node) for name in ("id", "attr", "value"))
    return {word for word in found if isinstance(word, str)}


def targets_of(statement: ast.stmt) -> list[ast.expr]:
    """What a statement assigns to, deletes, or changes by a method such as `append`."""
    targets = list(getattr(statement, "targets", ()))
    if isinstance(statement, (ast.AugAssign, ast.AnnAssign)):
        targets.append(statement.target)
    call = getattr(statement, "value", None)
    call = call.value if isinstance(call, ast.Await) else call
    if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) and MUTATES.match(call.func.attr):
        targets.append(call.func)
    return [part for target in targets for part in getattr(target, "elts", [target])]


def fills_by_call(statement: ast.stmt) -> bool:
    """As in `if self.prices is None: self.load()`."""
    if not isinstance(statement, ast.If):
        return False
    calls = (ast.unparse(one) for one in statement.body if isinstance(one, ast.Expr))
    return any(map(CALLS_OWN.match, calls)) and bool(IS_MISSING.fullmatch(ast.unparse(statement.test)))


def may_store(statement: ast.stmt) -> bool:
    is_declaration = isinstance(statement, (ast.Global, ast.Nonlocal))
    stores_in_object = not all(isinstance(one, ast.Name) for one in targets_of(statement))
    return is_declaration or stores_in_object or fills_by_call(statement)


def root_of(target: ast.expr) -> str:
    while isinstance(target, (ast.Attribute, ast.Subscript)):
        target = target.value
    return getattr(target, "id", "")


def call(name: str, *arguments: str) -> ast.stmt:
    return ast.Expr(ast.Call(ast.Name(name, ast.Load()), [ast.Constant(word) for word in arguments], []))


def placed(new: ast.stmt, old: ast.AST) -> ast.stmt:
    return ast.fix_missing_locations(ast.copy_location(new, old))


def followed_by(block: list[ast.stmt], probe: ast.stmt) -> ast.stmt:
    return ast.copy_location(ast.Try(block, [], [], [placed(probe, block[0])]), block[0])


def start_of(block: list[ast.stmt]) -> int:
    """The first place after a docstring and any imports from `__future__`."""
    for at, statement in enumerate(block):
        is_docstring = at == 0 and isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
        if not is_docstring and getattr(statement, "module", None) != "__future__":
            return at
    return len(block)


class Scope:
    """The names of one function."""

    def __init__(self, function: ast.FunctionDef | ast.AsyncFunctionDef, module_names: set[str]) -> None:
        self.statements = list(statements_of(function.body))
        self.declared = {name for one in self.statements if isinstance(one, ast.Global) for name in one.names}
        self.enclosed = {name for one in self.statements if isinstance(one, ast.Nonlocal) for name in one.names}
        own = {one.arg for one in (*function.args.args, *function.args.kwonlyargs)}
        own.update(target.id for one in self.statements for target in targets_of(one) if isinstance(target, ast.Name))
        self.lasting = (module_names - own) | self.declared | {"cls"}
        for statement in self.statements:
            if isinstance(statement, (ast.Import, ast.ImportFrom)):
                self.lasting.update(names_bound_by(statement))

    def is_global(self, target: ast.expr) -> bool:
        if isinstance(target, ast.Name):
            return target.id in self.declared
        return root_of(target) in self.lasting

    def is_lazy(self, target: ast.expr) -> bool:
        """Whether the function asks for the place before it fills it, as a lazy getter does."""
        if isinstance(target, ast.Name) and target.id not in self.enclosed:
            return False
        place = words_in(target) - {"self"}
        for statement in self.statements:
            questions = [getattr(statement, "test", None)]
            value = getattr(statement, "value", None)
            if isinstance(statement, ast.Try):
                questions.append(statement.body[0])
            elif isinstance(value, (ast.BoolOp, ast.IfExp, ast.Attribute, ast.Subscript)):
                questions.append(value)
            elif isinstance(value, ast.Call) and words_in(value.func) & {"get", "getattr", "setdefault"}:
                questions.append(value)
            if any(question and place & words_in(question) for question in questions):
                return True
        return False


def names_bound_by(statement: ast.stmt) -> list[str]:
    if isinstance(statement, (*FUNCTIONS, ast.ClassDef)):
        return [statement.name]
    if isinstance(statement, (ast.Import, ast.ImportFrom)):
        return [(alias.asname or alias.name).split(".")[0] for alias in statement.names]
    return [target.id for target in targets_of(statement) if isinstance(target, ast.Name)]


class Prober:
    """Puts the probes into one module."""

    def __init__(self, path: str, tree: ast.Module) -> None:
        self.path = path
        self.imported: set[str] = set()
        self.memoised: set[str] = set()
        self.module_names = {name for one in statements_of(tree.body) for name in names_bound_by(one)}
        self.probe_scope(tree.body, "")
        if tree.body:
            if not any(isinstance(one, (*FUNCTIONS, ast.ClassDef)) for one in tree.body):
                tree.body.insert(start_of(tree.body), placed(call("__gate_watch__", path), tree.body[0]))
            tree.body.insert(start_of(tree.body), placed(call("__gate_enter__"), tree.body[0]))
            tree.body.append(placed(call("__gate_loaded__", path), tree.body[-1]))

    def probe_scope(self, block: list[ast.stmt], prefix: str) -> None:
        for statement in list(statements_of(block)):
            if isinstance(statement, (*FUNCTIONS, ast.ClassDef)):
                self.probe_scope(statement.body, f"{prefix}{statement.name}.")
            if isinstance(statement, FUNCTIONS):
                self.probe_function(statement, f"{self.path}{SEPARATOR}{prefix}{statement.name}")
            elif isinstance(statement, (ast.Import, ast.ImportFrom)):
                imported = [getattr(statement, "module", None) or "", *(alias.name for alias in statement.names)]
                self.imported.update(name.rpartition(".")[2] for name in imported)
            elif isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Call):
                if words_in(statement.value.func) & MEMOISERS:
                    self.memoised.update(*map(words_in, statement.value.args[:1]))

    def probe_function(self, function: ast.FunctionDef | ast.AsyncFunctionDef, key: str) -> None:
        body, start = function.body, start_of(function.body)
        first = body[min(start, len(body) - 1)]
        keeps = False
        if any(map(may_store, statements_of(body))):
            keeps = self.probe_stores(body, Scope(function, self.module_names), key)
        # `ran[key] = ran.pop(key, 0)` moves the key to the end.
        ran, name = ast.Name("__gate_ran__", ast.Load()), ast.Constant(key)
        taken = ast.Call(ast.Attribute(ran, "pop", ast.Load()), [name, ast.Constant(0)], [])
        body.insert(start, placed(ast.Assign([ast.Subscript(ran, name, ast.Store())], taken), first))
        decorators = [getattr(one, "func", one) for one in function.decorator_list]
        if any(MEMOISES.search(word) for one in decorators for word in words_in(one)):
            body[start:] = [followed_by(body[start:], call("__gate_memoised__"))]
            keeps = True
        if keeps:
            body.insert(start, placed(call("__gate_enter__"), first))

    def probe_stores(self, block: list[ast.stmt], scope: Scope, key: str) -> bool:
        """Says whether the function fills something lazily."""
        is_lazy = False
        for at, statement in enumerate(block):
            targets = targets_of(statement)
            may_fill = not key.endswith("__init__") and not isinstance(statement, ast.AugAssign)
            if any(map(scope.is_global, targets)):
                block[at] = followed_by([statement], call("__gate_stored__", self.path))
            elif may_fill and any(map(scope.is_lazy, targets)):
                block[at] = followed_by([statement], call("__gate_filled__", key))
                is_lazy = True
            elif not isinstance(statement, (*FUNCTIONS, ast.ClassDef)):
                calls_filler = fills_by_call(statement)
                for inner in blocks_of(statement):
                    is_lazy |= self.probe_stores(inner, scope, key)
                if calls_filler and isinstance(statement, ast.If):
                    statement.body = [followed_by(statement.body, call("__gate_filled__", key))]
                    is_lazy = True
        return is_lazy


def read_bytecode(place: str, digest: bytes) -> Compiled | None:
    try:
        with open(place, "rb") as file:
            return marshal.loads(file.read()) if file.read(len(digest)) == digest else None
    except (OSError, EOFError, ValueError):
        return None


def write_bytecode(place: str, digest: bytes, compiled: Compiled) -> None:
    draft = f"{place}.{os.getpid()}"
    with contextlib.suppress(OSError):
        with open(draft, "wb") as file:
            file.write(digest + marshal.dumps(compiled))
        os.replace(draft, place)


class Recorder:
    def __init__(self, root: str, bytecode: str | None) -> None:
        self.root = root + os.sep
        self.bytecode = bytecode
        with open(__file__, "rb") as file:
            self.version = f"{sys.version} {sys.flags.optimize}".encode() + file.read()
        self.test: str | None = None
        self.is_collecting = True
        # The keys that the present test file has used, the latest last. A number among them marks a moment.
        self.ran: dict[str | int, int] = {}
        # By test file. What runs for none of them, or may serve any, is under `None`.
        self.used: dict[str | None, set[str]] = defaultdict(set)
        self.used_at_import: dict[str, set[str]] = {}
        # For each lazy function, what has run to fill it.
        self.fills: dict[str, set[str]] = defaultdict(set)
        self.opened: Counter[str] = Counter()
        self.modules: set[str] = set()
        self.imported: set[str] = set()
        self.memoised: set[str] = set()

    def install(self) -> None:
        vars(builtins).update(
            __gate_ran__=self.ran,
            __gate_enter__=self.enter,
            __gate_loaded__=self.loaded,
            __gate_watch__=self.watch,
            __gate_memoised__=self.share_since_entry,
            __gate_stored__=self.stored,
            __gate_filled__=self.filled,
        )
        usual = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            if type(loader) is not SourceFileLoader or not self.own(loader.path):
                return usual(loader, name)
            return self.load(loader.path)

        SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
        sys.addaudithook(self.audit)
        os.register_at_fork(before=self.forking)

    def own(self, path: Any) -> str | None:
        """The real path of a file of the repository."""
        path = os.fsdecode(path)
        if "-packages" in path or "__pycache__" in path:
            return None
        path = os.path.realpath(path)
        return path if (path + os.sep).startswith(self.root) else None

    def load(self, given: str, rewriter: str = "", rewrite: Callable[..., None] | None = None) -> CodeType:
        """A module's code with its probes. `rewriter` names what `rewrite` does to it after that."""
        path = os.path.realpath(given)
        with open(path, "rb") as file:
            source = file.read()
        self.opened[path] += 1
        self.modules.add(path)
        self.note(path, LOADED)
        if not self.is_collecting:
            self.note(path, LOADED_LATE)

        digest = hashlib.sha256(self.version + os.fsencode(given + rewriter) + source).digest()
        place = self.bytecode and os.path.join(self.bytecode, hashlib.sha256(os.fsencode(path)).hexdigest())
        compiled = read_bytecode(place, digest) if place else None
        if not compiled:
            tree = ast.parse(source, given)
            prober = Prober(path, tree)
            if rewrite:
                rewrite(tree, source)
            compiled = (compile(tree, given, "exec", dont_inherit=True), prober.imported, prober.memoised)
            if place:
                write_bytecode(place, digest, compiled)
        self.imported.update(compiled[1])
        self.memoised.update(compiled[2])
        return compiled[0]

    def note(self, path: str, mark: str) -> None:
        self.mark(path + SEPARATOR + mark)

    def mark(self, key: str | int) -> None:
        self.ran[key] = self.ran.pop(key, 0)

    def since(self, moment: int) -> list[str]:
        """It takes time only for the keys that it gives."""
        try:
            later = list(iter(reversed(self.ran).__next__, moment))
        except RuntimeError:
            # Another thread has just run a function.
            later = list(iter(reversed(self.ran.copy()).__next__, moment))
        return [key for key in later if isinstance(key, str)]

    def share_since(self, moment: int) -> None:
        self.used[None].update(self.since(moment))

    def start_test(self) -> None:
        self.is_collecting = False
        self.mark(LAST_STORE)

    def share_children(self) -> None:
        self.used[None].add((self.test or "") + SEPARATOR + CHILDREN)

    def switch_to(self, test: str | None) -> None:
        if test == self.test:
            return
        self.used[self.test].update(self.since(NEVER))
        self.ran.clear()
        self.test = test
        for name in [name for name in linecache.cache if name in self.modules]:
            del linecache.cache[name]

    def enter(self) -> None:
        self.mark(id(sys._getframe(1)))

    def entry(self) -> int:
        """The moment at which the function that calls a probe was entered."""
        return id(sys._getframe(2))

    def loaded(self, path: str) -> None:
        if path == self.test:
            self.used_at_import[path] = set(self.since(self.entry()))
        else:
            self.used[None].add(path + SEPARATOR + LOADED)
            self.share_since(self.entry())

    def watch(self, path: str) -> None:
        """Notes who reads a module of constants. A library may keep what it reads, as Django does its settings."""
        shared, names = self.used[None], sys._getframe(1).f_globals

        def read(module: ModuleType, name: str) -> Any:
            key, reader = f"{path}{SEPARATOR}<read {name}>", sys._getframe(1).f_code.co_filename
            if reader in self.modules or reader.startswith("<frozen importlib"):
                self.mark(key)
            else:
                shared.add(key)
            return ModuleType.__getattribute__(module, name)

        module = sys.modules.get(names.get("__name__", ""))
        if type(module) is ModuleType and vars(module) is names:
            module.__class__ = type("__gate_module__", (ModuleType,), {"__getattribute__": read, "__slots__": ()})
        else:
            shared.add(f"{path}{SEPARATOR}<read __dict__>")

    def share_since_entry(self) -> None:
        self.share_since(self.entry())

    def stored(self, path: str) -> None:
        """A global has changed, and its value may come from anything that the test or its file's import has run."""
        if path == self.test:
            return
        keys = self.since(LAST_STORE)
        self.mark(LAST_STORE)
        if keys:
            self.used[None].update(keys, self.used_at_import.get(self.test or "", ()))

    def filled(self, key: str) -> None:
        self.fills[key].update(self.since(self.entry()))

    def forking(self) -> None:
        """No probe is heard from a fork, so it may have run anything."""
        for path in self.modules.copy():
            self.note(path, READ)

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in READS and isinstance(arguments[0], (str, bytes, os.PathLike)):
            self.note_read(arguments[0], sys._getframe().f_back)
        elif event in STARTS:
            self.note(self.test or "", CHILDREN)

    def note_read(self, given: Any, frame: FrameType | None) -> None:
        """A library may keep what it reads for later tests, so only the repository's own reads are a test's."""
        while frame and PASSES_ON.match(frame.f_globals.get("__name__") or ""):
            frame = frame.f_back
        reader = frame.f_globals.get("__name__") if frame else None
        shows_source = reader in ("tokenize", "linecache")
        if not frame or not shows_source and frame.f_code.co_filename not in self.modules:
            return
        path = self.own(given)
        if path and (path in self.modules or not shows_source):
            self.opened[path] += 1
            if self.test or not shows_source:
                self.note(path, READ)

    def finish(self) -> dict[str | None, set[str]]:
        self.switch_to("")
        shared = self.used[None]
        for test, keys in self.used_at_import.items():
            if os.path.splitext(os.path.basename(test))[0] in self.imported:
                shared.update(keys)
        for keys in self.used.values():
            self.add_fills(keys)
            if any(re.split(f"[.{SEPARATOR}]", key)[-1] in self.memoised for key in keys if self.memoised):
                shared.update(keys)
        return self.used

    def add_fills(self, keys: set[str]) -> None:
        due = list(keys & self.fills.keys())
        while due:
            new = self.fills[due.pop()] - keys
            keys.update(new)
            due.extend(new & self.fills.keys())
