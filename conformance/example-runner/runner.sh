#!/bin/sh
# runner.sh BRANCH PROMPT_FILE CLAUDE
# Does one task on the repository in the current directory, and leaves the work on BRANCH.
set -eu
branch=$1 prompt_file=$2 claude=$3
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/home" "$scratch/tmp"

# The model gets a clone of its own, and so cannot touch your refs, your hooks or your ignored files.
git clone --quiet --no-hardlinks . "$scratch/work"
git -C "$scratch/work" remote remove origin
git clone --quiet --bare --shared . "$scratch/clean.git"

# It gets none of your variables but these, and a home with nothing of yours in it.
(cd "$scratch/work" && env -i HOME="$scratch/home" TMPDIR="$scratch/tmp" PATH="$PATH" LANG="${LANG:-C}" CI=1 \
    ANTHROPIC_API_KEY="$ANTHROPIC_API_KEY" RUSTUP_HOME="${RUSTUP_HOME:-$HOME/.rustup}" \
    HTTPS_PROXY="${HTTPS_PROXY:-}" NO_PROXY="${NO_PROXY:-}" \
    NODE_EXTRA_CA_CERTS="${NODE_EXTRA_CA_CERTS:-}" SSL_CERT_FILE="${SSL_CERT_FILE:-}" \
    "$claude" -p --dangerously-skip-permissions >/dev/null) <"$prompt_file"

# The model could write its clone's `.git`, so the commit is made through one that it never had.
clean_git() { git -C "$scratch/work" --git-dir="$scratch/clean.git" --work-tree=. -c core.hooksPath=/dev/null "$@"; }
clean_git read-tree HEAD
clean_git add --all
clean_git diff --cached --quiet && exit
clean_git commit --quiet --message "Do the task"
git fetch --quiet "$scratch/clean.git" "HEAD:refs/heads/$branch"
echo "The work is on $branch."
