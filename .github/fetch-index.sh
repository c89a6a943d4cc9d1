#!/usr/bin/env bash
# Puts the branch $BRANCH of this repository in the folder $SITE, or starts it if it is new.
set -euo pipefail

gh auth setup-git
git init --quiet --initial-branch "$BRANCH" "$SITE"
git -C "$SITE" remote add origin "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
# On a line of its own, so that a failure to ask is not taken for a new branch.
found=$(git -C "$SITE" ls-remote origin "refs/heads/$BRANCH")
if [ -n "$found" ]; then
  git -C "$SITE" pull --quiet origin "$BRANCH"
  # A second run would replace the release's checksums with those of the files that it adds.
  if [ -n "${1:-}" ] && git -C "$SITE" log --format=%s | grep -xF "Add $1"; then
    echo "error: $1 is in the index already. Use \"Re-run failed jobs\", or push a new tag." >&2
    exit 1
  fi
fi
