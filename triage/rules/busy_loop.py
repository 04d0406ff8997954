"""Lead: a thread uses a core and stays beneath one call.

It was running at every reading, and its outer frames did not change. An endless loop and a long
computation look the same, so by itself this does not stand in the way of `no-deadlock`.

Check that the loop can end.
"""

from triage.explain.case import Case
from triage.explain.fix import Fix
from triage.explain.rule import Claim, Examples, Rule

EXAMPLES: Examples = {
    "C": """
        while ((count = read(input, buffer, size)) > 0) ...   // ends on 0 and on -1
    """,
    "Rust": """
        while let Some(record) = next_record()? { ... }   // ends on None and on an error
    """,
    "Python": """
        while chunk := source.read(size):   # ends when the input does
            ...
    """,
}


ONE_WAY: Examples = {
    "Python": r"""
        re.match(r"\w+(?: \w+)*$", text)   # in place of r"(\w+ ?)+$"
    """,
}


def explain(case: Case) -> Claim:
    actor = case.first
    # Frames inside the steady ones come and go, so the loop is in the last that stays.
    steady = actor.thread.steady_frames
    edge = len(actor.frames) - steady - 1 if steady and not actor.stack.python else 0
    loop = next((index for index in actor.stack.work if index >= edge), actor.stack.place)
    site = case.place(actor, loop)
    if actor.stack.has("regex"):
        return Claim(
            f"{case.who()} uses a core in a regular expression in {case.located(actor)}, and "
            "has not left it. One that backtracks can take years on a short text.",
            Fix(
                "rewrite the pattern in {site} so that no text matches it in two ways, as it "
                "can under a repeat within a repeat.",
                site=case.site(),
            ),
            ONE_WAY,
        )
    beneath = "" if site == case.site() else f", beneath {site}"
    return Claim(
        f"{case.who()} uses a core in {case.located(actor)}{beneath}, and has not left it. "
        "That may be an endless loop; a long computation looks the same.",
        Fix(
            "check that the loop in {site} stops at the end of its input and on every error.",
            site=site,
        ),
    )


RULE = Rule("busy-loop", __doc__, EXAMPLES, explain, ("computation",))
