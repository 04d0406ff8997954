"""Objects in another process. An object is its address, and 0 is no object.

The process runs on, so any word may be garbage: every read is bounded, and none raises.
"""

import struct
import sys
from typing import NamedTuple

from triage.capture.linux.memory import Memory
from triage.capture.python.vm import layouts
from triage.capture.python.vm.layouts import Layout

MOST_ITEMS = 1 << 18
_LONGEST_TEXT, _MOST_BASES, _MOST_MEMBERS = 1024, 32, 200
_DELETED = (1 << 64) - 1  # the hash of a set's dummy entry
_DEQUE_BLOCK = 64
_ENCODINGS = {2: "utf-16-le", 4: "utf-32-le"}


class Type(NamedTuple):
    address: int = 0
    names: tuple[str, ...] = ("",)  # its own, with its module, and then its bases'
    size: int = 0
    flags: int = 0
    weak_list: int = 0
    base: int = 0
    namespace: int = 0
    dict_offset: int = 0
    members: tuple[tuple[str, int, int], ...] = ()  # name, T_* code, offset
    is_native: bool = True  # not made by a `class` statement
    ancestry: frozenset[str] = frozenset()  # `names`, and those of its other bases

    @property
    def name(self) -> str:
        return self.names[0]


_NO_TYPE = Type()


class Heap:
    def __init__(self, memory: Memory, version: int, free_threaded: bool) -> None:
        self.memory, self.version, self.free_threaded = memory, version, free_threaded
        self.layout: Layout = layouts.LAYOUTS[version]
        self.header = layouts.FREE_THREADED_HEADER if free_threaded else layouts.HEADER
        self._types: dict[int, Type] = {}
        self._bases: dict[int, tuple[int, ...]] = {}
        self._names: dict[int, str | None] = {}
        self._kinds: dict[int, Type] = {}
        self._namespaces: dict[int, dict[str, int]] = {}
        self._attributes: dict[int, dict[str, int]] = {}
        self._inherited: dict[int, dict[str, int]] = {}

    def forget(self) -> None:
        """Forgets what may change before the next sample. Types and identifiers do not."""
        self._kinds, self._namespaces, self._attributes, self._inherited = {}, {}, {}, {}

    def word(self, address: int) -> int:
        return int.from_bytes(self.memory.read(address, 8), "little")

    def words(self, address: int, count: int) -> tuple[int, ...]:
        data = self.memory.read(address, 8 * count) if 0 < count <= 3 * MOST_ITEMS else b""
        return struct.unpack_from(f"<{len(data) // 8}Q", data)

    def field(self, obj: int, offset: int = 0) -> int:
        """The first is a cell's content, a weak reference's target, or what an iterator wraps."""
        return self.word(obj + self.header + offset)

    def fields(self, obj: int) -> tuple[int, ...]:
        """The words of an object of a compiled class, whose fields have no names."""
        return self.words(obj + self.header, (self.type_of(obj).size - self.header) // 8)

    def type_of(self, obj: int) -> Type:
        if (found := self._kinds.get(obj)) is None:
            is_aligned = obj and not obj % 8
            found = self.as_type(self.word(obj + self.header - 8)) if is_aligned else _NO_TYPE
            self._kinds[obj] = found
        return found

    def as_type(self, address: int) -> Type:
        if address not in self._types:
            self._types[address] = _NO_TYPE  # garbage may be its own base
            self._types[address] = self._read_type(address)
        return self._types[address]

    def is_a(self, obj: int, *names: str) -> bool:
        return not self.type_of(obj).ancestry.isdisjoint(names)

    def some(self, obj: int) -> int:
        """0 in place of None."""
        return 0 if self.type_of(obj).name in ("NoneType", "") else obj

    def member(self, obj: int, name: str) -> int:
        """A field that the object's C type lists."""
        for each, code, offset in self.type_of(obj).members:
            if each == name:
                is_int = code == layouts.MEMBER_INT
                return self.memory.unpack("i" if is_int else "Q", obj + offset)[0]
        return 0

    def text(self, obj: int) -> str | None:
        if not self.type_of(obj).flags & layouts.IS_STR:
            return None
        length, state = self.memory.unpack("q8xI", obj + self.header)
        if self.free_threaded and self.version >= 14:
            state >>= 6  # `interned` has a byte to itself
        width, is_compact, is_ascii = state >> 2 & 7, state >> 5 & 1, state >> 6 & 1
        after_ascii, after_compact = (24, 40) if self.version >= 12 else (32, 56)
        data = obj + self.header + (after_ascii if is_compact and is_ascii else after_compact)
        size = min(max(length, 0), _LONGEST_TEXT) * width
        raw = self.memory.read(data if is_compact else self.word(data), size)
        return raw.decode(_ENCODINGS.get(width, "latin-1"), "replace")

    def identifier(self, obj: int) -> str | None:
        if obj not in self._names:
            self._names[obj] = self.text(obj)
        return self._names[obj]

    def integer(self, obj: int) -> int | None:
        if not self.is_a(obj, "int"):
            return None
        size, *digits = self.memory.unpack("q3I", obj + self.header)
        count, sign = (size >> 3, 1 - (size & 3)) if self.version >= 12 else (abs(size), size)
        value = sum(digit << 30 * place for place, digit in enumerate(digits[: max(count, 0)]))
        return -value if sign < 0 else value

    def number(self, obj: int) -> float | None:
        if self.is_a(obj, "float"):
            return float(self.memory.unpack("d", obj + self.header)[0])
        return self.integer(obj)

    def data(self, obj: int) -> bytes:
        if not self.is_a(obj, "bytes"):
            return b""
        return self.memory.read(obj + self.header + 16, min(self.field(obj), MOST_ITEMS))

    def length(self, obj: int) -> int:
        if self.is_a(obj, "set", "frozenset"):
            return self.field(obj, 8)
        return (
            self.field(obj) if self.is_a(obj, "tuple", "list", "collections.deque", "dict") else 0
        )

    def items(self, obj: int, most: int = MOST_ITEMS) -> tuple[int, ...]:
        """The items of a tuple, list, set or deque."""
        names, count = self.type_of(obj).names, min(self.length(obj), most)
        if not count:
            return ()
        if "tuple" in names:
            items = self._tuple_items(obj, count)
            # Before 3.14, the first item of a freed tuple is its link in the free list.
            is_linked = self.version < 14 and not self.reference_count(obj)
            return (0, *items[1:]) if is_linked else items
        if "list" in names:
            return self.words(self.field(obj, 8), count)
        if "collections.deque" in names:
            return self._deque_items(obj, count)
        if "dict" in names:
            return ()
        table = self.words(self.field(obj, 24), 2 * (self.field(obj, 16) + 1))
        pairs = zip(table[::2], table[1::2], strict=False)
        return tuple(key for key, hashed in pairs if key and hashed != _DELETED)[:count]

    def pairs(self, obj: int, most: int = MOST_ITEMS) -> list[tuple[int, int]]:
        """The keys and values of a dict."""
        if not self.is_a(obj, "dict", "frozendict"):
            return []
        return self._entries(self.field(obj, 16), self.field(obj, 24), most)

    def namespace(self, obj: int) -> dict[str, int]:
        """The entries of a dict whose keys are identifiers."""
        if obj not in self._namespaces:
            self._namespaces[obj] = self._named(self.pairs(obj))
        return self._namespaces[obj]

    def attributes(self, obj: int) -> dict[str, int]:
        """The attributes of the object itself, not those of its class."""
        if obj not in self._attributes:
            found = dict(self.namespace(self.instance_dict(obj)) or self._inline_attributes(obj))
            for name, code, offset in self.type_of(obj).members:
                if code in layouts.MEMBER_OBJECTS and (value := self.word(obj + offset)):
                    found[name] = value
            for namespace in self.per_thread(obj) if self.is_a(obj, "_thread._local") else ():
                found |= self.namespace(namespace)
            self._attributes[obj] = found
        return self._attributes[obj]

    def get(self, obj: int, path: str) -> int:
        """`get(a, "b.c")` is `a.b.c`, or 0 if that is missing or None."""
        for name in path.split("."):
            obj = self.attributes(obj).get(name, 0)
        return self.some(obj)

    def class_attributes(self, kind: Type) -> dict[str, int]:
        """Includes the attributes that it inherits from other Python classes."""
        if kind.address not in self._inherited:
            found = self._inherited[kind.address] = {}
            for each in map(self.as_type, reversed(self.bases_of(kind))):
                found |= {} if each.is_native else self.namespace(each.namespace)
        return self._inherited[kind.address]

    def bases_of(self, kind: Type) -> tuple[int, ...]:
        """Itself and all that it inherits from, in the order of their lookup."""
        if kind.address not in self._bases:
            order = self.field(kind.address, layouts.TYPE_MRO)
            self._bases[kind.address] = self.items(order, _MOST_BASES)
        return self._bases[kind.address]

    def instance_dict(self, obj: int) -> int:
        kind = self.type_of(obj)
        if self.version < 11 or not kind.flags & layouts.MANAGED_DICT:
            return self.word(obj + kind.dict_offset) if kind.dict_offset > 0 else 0
        managed = self.word(obj - (8 if self.free_threaded else 24))
        return 0 if managed & 1 else managed

    def bound_to(self, method: int) -> int:
        if self.is_a(method, "builtin_function_or_method"):
            return self.field(method, layouts.BOUND_SELF)
        return self.member(method, "__self__") if self.type_of(method).name == "method" else 0

    def method_name(self, method: int) -> str | None:
        if self.is_a(method, "builtin_function_or_method"):
            return self.c_text(self.word(self.field(method)))  # m_ml->ml_name
        return self.identifier(self.member(self.code_of(method), "co_name"))

    def code_of(self, function: int) -> int:
        """The code of a function, or of a method that is bound to one."""
        function = self.member(function, "__func__") or function
        if self.type_of(function).name != "function":
            return 0
        return self.field(function, 0 if self.version < 10 else layouts.FUNCTION_CODE)

    def defaults_of(self, function: int) -> list[int]:
        """func_defaults and func_kwdefaults lie just before func_closure."""
        members = self.type_of(function).members
        closure = next((offset for name, _, offset in members if name == "__closure__"), 0)
        positional, by_keyword = self.memory.unpack("2Q", function + closure - 16)
        return [*self.items(positional), *(value for _, value in self.pairs(by_keyword))]

    def reference_count(self, obj: int) -> int:
        if self.free_threaded:
            local, shared = self.memory.unpack("12xIq", obj)
            return local + (shared >> 2)
        return self.memory.u32(obj)

    def _read_type(self, address: int) -> Type:
        fields = self.memory.unpack(layouts.TYPE_FIELDS, address + self.header)
        name_at, size, flags, weak_list, table, base, namespace, dict_offset = fields
        meta = self.word(address + self.header - 8)
        meta_flags = self.memory.unpack(layouts.TYPE_FIELDS, meta + self.header)[2]
        root = self.word(meta + self.header - 8)  # `type`, which is its own type
        if not meta_flags & layouts.IS_TYPE or self.word(root + self.header - 8) != root:
            return _NO_TYPE
        if not 0 < size < 1 << 20 or not (name := self.c_text(name_at)):
            return _NO_TYPE
        parent = self.as_type(base) if base else _NO_TYPE
        # A C type's name has its module in it, and a Python class has that in its dict.
        module = flags & layouts.HEAP_TYPE and "." not in name and self._module_in(namespace)
        if module and module.partition(".")[0] not in sys.stdlib_module_names:
            module = module.partition(".")[0]  # packages move classes between their modules
        names = (f"{module}.{name}" if module else name, *filter(None, parent.names[:_MOST_BASES]))
        members = (*parent.members, *self._members(table))
        ancestry = frozenset(names).union(*(each.ancestry for each in self._mixins(address)))
        details = size, flags, weak_list, base, namespace, dict_offset
        return Type(address, names, *details, members, not module, ancestry)

    def _mixins(self, address: int) -> list[Type]:
        """Its bases, unless it has only one. The type of the tuple may not be known yet."""
        bases = self.field(address, layouts.TYPE_BASES)
        count = min(self.field(bases), _MOST_BASES)
        return list(map(self.as_type, self._tuple_items(bases, count))) if count > 1 else []

    def _tuple_items(self, obj: int, count: int) -> tuple[int, ...]:
        return self.words(obj + self.header + (16 if self.version >= 14 else 8), count)

    def _module_in(self, namespace: int) -> str | None:
        return self.text(self._named(self.pairs(namespace)).get("__module__", 0))

    def _members(self, table: int) -> list[tuple[str, int, int]]:
        members: list[tuple[str, int, int]] = []
        while table and len(members) < _MOST_MEMBERS:
            name, code, offset = self.memory.unpack("Qi4xq", table)
            if not name:
                break
            members.append((self.c_text(name), code, offset))
            table += layouts.MEMBER_SIZE
        return members

    def c_text(self, address: int) -> str:
        return self.memory.read(address, 100).partition(b"\0")[0].decode(errors="replace")

    def _deque_items(self, deque: int, count: int) -> tuple[int, ...]:
        """A block is a link, its items, and a link."""
        items: list[int] = []
        block, first = self.field(deque, 8), self.field(deque, 24)
        while len(items) < count and first < _DEQUE_BLOCK:
            words = self.words(block + 8, _DEQUE_BLOCK + 1)
            if len(words) <= _DEQUE_BLOCK:
                break
            items += words[first:-1]
            block, first = words[-1], 0
        return tuple(items[:count])

    def _entries(self, keys: int, values: int, most: int) -> list[tuple[int, int]]:
        """struct _dictkeysobject: a header, an index, and then the entries in their order."""
        if self.version >= 11:
            index_bits, only_text, count = self.memory.unpack("9xBB13xq", keys)
            start, step = keys + 32 + (1 << min(index_bits, 40)), 2 if only_text else 3
        else:
            size, count = self.memory.unpack("8xQ16xq", keys)
            start, step = keys + 40 + size * (1 if size <= 0xFF else 2 if size <= 0xFFFF else 4), 3
        table = self.words(start, min(count, most) * step)
        found = table[step - 1 :: step]
        if values and self.version >= 13:  # struct _dictvalues begins with its capacity
            found = self.words(values + 8, min(count, most, self.memory.unpack("B", values)[0]))
        elif values:
            found = self.words(values, min(count, most))
        return [pair for pair in zip(table[step - 2 :: step], found, strict=False) if all(pair)]

    def _inline_attributes(self, obj: int) -> dict[str, int]:
        """From 3.11 an instance has no dict until one is asked for."""
        kind, objects = self.type_of(obj), self.layout.objects
        if self.version < 11 or objects is None or not kind.flags & layouts.MANAGED_DICT:
            return {}
        if self.version == 11:
            values = self.word(obj - 32)
        elif self.version == 12:
            values = tagged + 1 if (tagged := self.word(obj - 24)) & 1 else 0
        else:
            is_valid = self.memory.unpack("3xB", obj + kind.size)[0]
            values = obj + kind.size if kind.flags & layouts.INLINE_VALUES and is_valid else 0
        keys = self.field(kind.address, objects.cached_keys)
        return self._named(self._entries(keys, values, MOST_ITEMS)) if values else {}

    def per_thread(self, local: int) -> list[int]:
        """The dicts of a threading.local. The dict that has them moved in a patch release."""
        for field in self.words(local + self.header, layouts.LOCAL_FIELDS):
            values = [value for _, value in self.pairs(field, _MOST_MEMBERS)]
            if values and all(self.is_a(value, "dict") for value in values):
                return values
        return []

    def _named(self, pairs: list[tuple[int, int]]) -> dict[str, int]:
        return {name: value for key, value in pairs if (name := self.identifier(key))}
