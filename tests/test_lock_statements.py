"""Which locks the source shows to be held at the line marked HERE."""

import pytest

from triage.hints.lock_statements import early_exit, statements_before

CASES = {
    "a guard": ("cpp", "void f() {\n std::lock_guard<std::mutex> g(this->m);\n HERE;\n}", ["m"]),
    "a guard whose block has ended": ("cpp", "void f() {\n { std::lock_guard g(m); }\n HERE;\n}", []),
    "a guard that was unlocked": ("cpp", "void f() {\n std::unique_lock g(m);\n g.unlock();\n HERE;\n}", []),
    "a deferred guard": ("cpp", "void f() {\n std::unique_lock g(m, std::defer_lock);\n HERE;\n}", ["m?"]),
    "two at once": ("cpp", "void f() {\n std::scoped_lock g(a.m, b->m);\n HERE;\n}", ["a.m", "b->m"]),
    "the program's own guard": ("cpp", "void f() {\n SpinGuard g(&m);\n HERE;\n}", ["m"]),
    "a guard that unlocks": ("cpp", "void f() {\n UnlockGuard g(&m);\n HERE;\n}", []),
    "the function before": ("c", "void e() {\n pthread_mutex_lock(&m);\n}\nvoid f() {\n HERE;\n}", []),
    "the function around a lambda": ("cpp", "void f() {\n m.lock();\n run([&] {\n HERE;\n });\n}", []),
    "from outside a loop": ("c", "void f() {\n pthread_mutex_lock(&m);\n for (int i = 0; i < 3; i++) {\n HERE;\n }\n}", ["m"]),
    "unlocked": ("c", "void f() {\n pthread_mutex_lock(&m);\n pthread_mutex_unlock(&m);\n HERE;\n}", []),
    "unlocked on a path that leaves": ("c", "void f() {\n pthread_mutex_lock(&m);\n if (x) { pthread_mutex_unlock(&m); return; }\n HERE;\n}", ["m"]),
    "unlocked on a path that goes on": ("c", "void f() {\n pthread_mutex_lock(&m);\n if (x) { pthread_mutex_unlock(&m); }\n HERE;\n}", ["m?"]),
    "taken on one path": ("c", "void f() {\n if (x) pthread_mutex_lock(&m);\n HERE;\n}", ["m?"]),
    "through a pointer that has moved on": ("c", "void f() {\n pthread_spin_lock(&n->l);\n n = n->next;\n HERE;\n}", ["n->l?"]),
    "in a comment or a string": ("c", 'void f() {\n /* m.lock(); */ puts("m.lock();");\n HERE;\n}', []),
    "handed to a macro": ("c", "void f() {\n pthread_rwlock_rdlock(&l);\n RELEASE(&l);\n HERE;\n}", ["l?"]),
    "under #ifdef": ("c", "void f() {\n#ifdef SAFE\n pthread_rwlock_rdlock(&l);\n#endif\n HERE;\n}", ["l?"]),
    "a method of the guard": ("cpp", "void f() {\n ReadGuard g(m);\n g.done();\n HERE;\n}", ["m?"]),
    "a Rust guard that is only used": ("rs", "fn f() {\n let g = m.read().unwrap();\n show(&g, *g, g.len());\n HERE;\n}", ["m"]),
    "moved into a struct": ("rs", "fn f() {\n let g = m.read().unwrap();\n View { g }.total();\n HERE;\n}", ["m?"]),
    "a Rust guard": ("rs", "fn f() {\n let mut g = s.items.lock().unwrap();\n HERE;\n}", ["s.items"]),
    "dropped": ("rs", "fn f() {\n let g = m.lock().unwrap();\n drop(g);\n HERE;\n}", []),
    "moved": ("rs", "fn f() {\n let g = m.lock().unwrap();\n keep(g);\n HERE;\n}", ["m?"]),
    "a temporary that has ended": ("rs", "fn f() {\n let n = m.lock().unwrap().len();\n HERE;\n}", []),
    "a temporary in the head of a match": ("rs", "fn f() {\n match m.lock().unwrap().pop() {\n None => {\n HERE;\n }}\n}", ["m"]),
    "after that match": ("rs", "fn f() {\n match m.lock().unwrap().pop() { _ => { a(); } }\n if x {\n HERE;\n }\n}", []),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_held(name, tmp_path):
    suffix, text, expected = CASES[name]
    (path := tmp_path / f"app.{suffix}").write_text(text)
    found = statements_before(path, 1 + text[: text.index("HERE")].count("\n"), False)
    assert [s.expression + "?" * s.doubted for s in found if not s.released] == expected


def test_only_a_read_lock_is_shared(tmp_path):
    calls = "pthread_mutex_lock(&a); pthread_rwlock_wrlock(&b); pthread_rwlock_rdlock(&c);"
    (path := tmp_path / "app.c").write_text(f"void f() {{\n{calls}\nHERE;\n}}")
    assert [each.shared for each in statements_before(path, 3, False)] == [False, False, True]


@pytest.mark.parametrize(
    ("body", "line"),
    [
        ("if (bad) return;\n pthread_mutex_unlock(&m);", 3),
        ("if (bad) { pthread_mutex_unlock(&m); return; }\n pthread_mutex_unlock(&m);", None),
        ("return;", None),  # it is meant to return with the lock held
    ],
)
def test_early_exit(body, line, tmp_path):
    (path := tmp_path / "app.c").write_text(f"void f() {{\n pthread_mutex_lock(&m);\n {body}\n}}")
    assert early_exit(path, "m") == line
