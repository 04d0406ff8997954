"""`pthread_once` or `std::call_once` is entered from its own callback.

The flag stays "in progress" until the callback returns, so a nested call waits for itself.

Have the callback use inner functions that skip the once.
"""

from triage.explain.case import Case, path_back_in
from triage.explain.fix import Fix
from triage.explain.rule import Claim, Examples, Rule

EXAMPLES: Examples = {
    "C": """
        static void init(void) { alias = find_unchecked("latin-1"); }
        int find(const char *name) { pthread_once(&once, init); return find_unchecked(name); }
    """,
    "C++": """
        void init() { alias = find_unchecked("latin-1"); }
        int find(std::string_view name) { std::call_once(once, init); return find_unchecked(name); }
    """,
    "Rust": """
        static TABLE: LazyLock<Table> = LazyLock::new(|| {
            let table = Table::new();
            table.find("latin-1");   // on the local, not through TABLE
            table
        });
    """,
}


def explain(case: Case) -> Claim | None:
    hold = case.self_held
    # Without libc's symbols the wait has no name, and only the clue's frame shows the once.
    unnamed = hold and case.kinds <= {"unknown", "futex"} and hold.frame is not None
    if hold is None or not (case.kinds == {"once"} or unnamed):
        return None
    return Claim(
        f"{case.site()} {case.may('is')} re-entered{path_back_in(hold)} from its own once "
        "callback, and waits for it to finish.",
        Fix("have the callback use a version of {site} that skips the once.", site=case.site()),
    )


RULE = Rule("once-recursion", __doc__, EXAMPLES, explain)
