# Sourced by each script here: a scratch folder, and the steps that several of them take.
set -euo pipefail
checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export STATESPEECH_CACHE=$work/cache
unset PYTHONPATH  # it would hide what is installed
unset PYTHONDONTWRITEBYTECODE  # or every process would compile the libraries' source again

# Install those of these Debian packages that are missing. The lock is for scripts that run side by side.
need() {
    if [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$@" 2>/dev/null | grep -cx installed) != "$#" ]]; then
        flock "$checkout/.ci" sh -c 'apt-get update -qq && apt-get install -y -qq --no-install-recommends "$@"' - "$@" \
            >/dev/null
    fi
}

# Copy the checkout to $work/source, so that a build neither leaves files in it nor picks up stale ones.
copy_source() {
    mkdir "$work/source"
    git -C "$checkout" ls-files -z --cached --others --exclude-standard |
        tar -C "$checkout" --null --files-from - --ignore-failed-read -c | tar -C "$work/source" -x
}

# Set $reference to the examples' results on this machine: those in the given folder, or else new ones.
find_reference() {
    reference=$(realpath "${1:-$work/reference}")
    [[ $# -gt 0 ]] || "$checkout/.ci/lowest" "$reference"
}
