# Sourced. Sets $root, and installs the checkout into $root/.venv with the extras in $extras.
root=$(cd "$(dirname "$0")/.." && pwd)
stamp="$root/.venv/installed$extras"
if [ ! "$stamp" -nt "$root/pyproject.toml" ]; then
    echo "Installing into .venv" >&2
    python3 -m venv "$root/.venv"
    "$root/.venv/bin/python" -m pip install --quiet --editable "$root$extras" >&2
    touch "$stamp"
fi
