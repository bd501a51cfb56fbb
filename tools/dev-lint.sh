# shellcheck shell=bash
# For tools/dev: the linters. Each runs from the top of the checkout.
: "${root:?}" "${build:?}" "${venv:?}"

# Workloads are the input of other programs, and changing one would change the measurements.
sources() {
    git ls-files --cached --others --exclude-standard -- "$@" ':!eval/workloads'
}

lint_warnings() {
    mkdir -p "$build/lint"
    (cd "$build/lint" && quietly "$root/configure" --enable-debug \
        CFLAGS="-O2 -Wall -Wextra -Werror" CXXFLAGS="-O2 -Wall -Wextra -Werror") &&
        (quietly make -C "$build/lint" -j"$(nproc)")
}

lint_format() {
    sources '*.c' '*.h' '*.cpp' | xargs clang-format --dry-run --Werror
}

tidy() {
    xargs -r -P "$(nproc)" -I{} clang-tidy --quiet {} -- "$1" -Wall -Wextra -D_GNU_SOURCE \
        -DHAVE_CONFIG_H -DLIBDIR='"/usr/lib"' -DBINDIR='"/usr/bin"' \
        -I"$build" -I. -Iinclude -Isrc -Igc -Itools/command -Itests/harness/include \
        "${@:2}" 2> >(grep -v ' generated\.$' >&2)
}

# The analyser would follow each call into LLVM's templates, for minutes.
tidy_plugin() {
    local headers
    headers=$(sed -n 's/^LLVM_INCLUDEDIR = //p' "$build/Makefile")
    if [[ $headers ]]; then
        tidy -std=c++17 -isystem "$headers" -fno-exceptions -DPACKAGE_VERSION='""' \
            -Xclang -analyzer-config -Xclang ipa=none
    elif read -r; then
        say "the plugin is not checked: this build has no LLVM 19"
    fi
}

lint_tidy() {
    local status=0
    local foreign=':!eval/programs/compiled' # These need headers that the evaluation fetches.
    sources '*.c' ':!*_aarch64.c' ':!*_neon.c' "$foreign" | tidy -std=gnu11 || status=1
    sources '*_aarch64.c' '*_neon.c' | tidy -std=gnu11 --target=aarch64-linux-gnu || status=1
    sources '*.cpp' ':!tools/plugin' "$foreign" | tidy -std=c++17 -fsized-deallocation || status=1
    sources 'tools/plugin/*.cpp' | tidy_plugin || status=1
    return "$status"
}

lint_ruff() {
    "$venv/bin/ruff" check --quiet . && "$venv/bin/ruff" format --quiet --check .
}

lint_mypy() {
    sources '*.py' ':!tests' ':!*/test_*.py' | xargs -r "$venv/bin/mypy" --no-error-summary
}

lint_shell() {
    {
        sources '*.sh' '*.bash'
        git grep -lE '^#!.*[/ ](ba)?sh$' -- ':!*.md' ':!*.py'
    } | sort -u | xargs shellcheck --external-sources
}

# Runs the named linters, or all, and goes on after a failure so that one run shows everything.
lint_everything() {
    local name failed=() all=(format ruff shell mypy warnings tidy)
    (($#)) || set -- "${all[@]}"
    for name; do
        [[ " ${all[*]} " == *" $name "* ]] || die "unknown linter '$name'; there are: ${all[*]}"
        say "lint $name"
        "lint_$name" || failed+=("$name")
    done
    ((${#failed[@]} == 0)) || die "lint failed: ${failed[*]}"
}
