#!/bin/sh
# Builds a history, packs it on two threads, and prints what a clone of it holds.
set -eu
export GIT_CONFIG_NOSYSTEM=1 GIT_AUTHOR_NAME=test GIT_COMMITTER_NAME=test EMAIL=test@example.org
export GIT_AUTHOR_DATE="2020-01-01 00:00 +0000" GIT_COMMITTER_DATE="2020-01-01 00:00 +0000"
git init --quiet --initial-branch=main original
cd original
for step in $(seq 2 25); do
    seq 1 "$step" 200000 >"file$((step % 3))"
    git add .
    git commit --quiet --message="step $step"
done
git repack -adf --quiet --threads=2
git clone --quiet --no-local . ../copy
cd ../copy
git fsck --strict
git log --patch | sha256sum
