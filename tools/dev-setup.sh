# shellcheck shell=bash
# For tools/dev: system packages, the Python environment and the build. Everything here reports
# on standard error, since standard output belongs to the program that `run` starts.
: "${root:?}" "${build:?}" "${venv:?}"

say() {
    echo "tools/dev: $*" >&2
}

die() {
    say "$@"
    exit 2
}

# Shows a command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) && return
    echo "$output" >&2
    die "failed: $*"
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

has_apt() {
    command -v apt-get >/dev/null && command -v dpkg-query >/dev/null
}

# Prints each entry of the lists that is absent. An entry is "PACKAGE[|PACKAGE...] [COMMAND]".
# Without dpkg only commands can be looked for; configure names the libraries that it misses.
missing_packages() {
    local names tool
    while read -r names tool; do
        if [[ $tool ]] && PATH=$PATH:/usr/sbin command -v "$tool" >/dev/null; then
            continue
        elif has_apt; then
            # shellcheck disable=SC2086 # One argument per alternative.
            [[ $(dpkg-query -Wf '<${db:Status-Status}>' ${names//|/ } 2>/dev/null) == *"<installed>"* ]] ||
                echo "$names"
        elif [[ $tool ]]; then
            echo "$tool"
        fi
    done < <(sed -e 's/#.*//' -e '/^[[:space:]]*$/d' "$@" | sort -u)
}

first_available() {
    local name
    for name in ${1//|/ }; do
        if [[ $(LC_ALL=C apt-cache policy "$name") == *"Candidate: "[0-9]* ]]; then
            echo "$name"
            return
        fi
    done
    say "this distribution has no package $1; what needs it will be skipped"
}

# Maintainer scripts ask policy-rc.d before they start a service. An administrator's own stays.
apt_install() (
    local policy=/usr/sbin/policy-rc.d
    if [[ ! -e $policy ]]; then
        trap 'as_root rm -f /usr/sbin/policy-rc.d' EXIT
        printf '#!/bin/sh\nexit 101\n' | as_root tee "$policy" >/dev/null
        as_root chmod 755 "$policy"
    fi
    quietly as_root env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 \
        install --yes --no-install-recommends "$@"
)

install_packages() {
    local missing entry packages=()
    mapfile -t missing < <(missing_packages "$@")
    ((${#missing[@]})) || return 0
    has_apt || die "install these with your system's package manager: ${missing[*]}"
    ((EUID == 0)) || command -v sudo >/dev/null ||
        die "there is no sudo; install these packages as root: ${missing[*]}"

    say "installing ${missing[*]}"
    # One unreachable repository need not stop an install from the others.
    as_root apt-get -qq update >&2 || say "apt-get update failed; using the lists at hand"
    for entry in "${missing[@]}"; do
        mapfile -t -O "${#packages[@]}" packages < <(first_available "$entry")
    done
    ((${#packages[@]} == 0)) || apt_install "${packages[@]}"
}

install_python() {
    local list lists=() arguments=() python=/usr/bin/python3
    for list; do
        if [[ -f $list ]]; then
            lists+=("$list")
            arguments+=(-r "$list")
        fi
    done
    if cat "${lists[@]}" | cmp -s - "$venv/installed.txt"; then
        return
    fi
    install_packages <(echo python3-venv)
    [[ -x $python ]] || python=$(command -v python3) || die "install Python 3.10 or later"
    say "installing Python packages in $venv"
    [[ -x $venv/bin/pip ]] || quietly "$python" -m venv "$venv"
    quietly "$venv/bin/pip" install --disable-pip-version-check "${arguments[@]}"
    cat "${lists[@]}" >"$venv/installed.txt"
}

# Mozilla's own build differs from a distribution's. It lies outside the tree because the tests run it
# as "nobody", who may not be able to read that. Without it, they skip.
fetch_mozilla_firefox() {
    local home=${TMPDIR:-/tmp}/markus-mozilla-$EUID
    local program=$home/env/bin/FirefoxApp/firefox
    [[ -z ${MARKUS_TEST_MOZILLA-} ]] && command -v micromamba >/dev/null || return 0
    mkdir -p "$home"
    if [[ ! -O $home || -L $home ]]; then
        say "$home is someone else's; the tests of Mozilla's Firefox will be skipped"
        return
    fi
    if [[ ! -x $program ]]; then
        say "fetching Mozilla's Firefox into $home"
        micromamba create --yes --quiet --prefix "$home/env" --override-channels \
            --channel conda-forge firefox >&2 ||
            say "micromamba failed; the tests of Mozilla's Firefox will be skipped"
        chmod -R a+rX "$home"
    fi
    export MARKUS_TEST_MOZILLA=$program
}

# Unpacks Debian 13's libc6 in the build folder, from the archive that this machine already uses.
# apt works on lists of its own, so the system's are left as they are. Without it, tests skip.
fetch_newer_glibc() (
    local home=$build/newer-glibc archive
    [[ ! -d $home ]] && has_apt || return 0
    # shellcheck disable=SC2016 # apt expands this.
    archive=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    [[ $archive ]] || return 0
    say "fetching Debian 13's glibc into $home"
    mkdir -p "$build"
    scratch=$(mktemp -d "$build/apt-XXXXXX")
    trap 'rm -rf "$scratch"' EXIT
    cd "$scratch" && mkdir -p lists/partial
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $archive trixie main" >sources.list
    local apt=(apt-get -qq -o "Dir::Etc::SourceList=$scratch/sources.list" -o Dir::Etc::SourceParts=-
        -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch" -o Dir::State::Status=/dev/null
        -o Acquire::Languages=none -o "APT::Sandbox::User=$(id -un)")
    { "${apt[@]}" update && "${apt[@]}" download libc6 && dpkg-deb -x libc6_*.deb unpacked &&
        mv unpacked "$home"; } >&2 || say "that failed; the tests on that glibc will be skipped"
)

# Makes the given targets. The lock lets `tools/dev run a | tools/dev run b` share one build.
build_markus() (
    mkdir -p "$build"
    cd "$build" || exit
    exec 9>.dev-lock
    flock 9
    if [[ ! -f Makefile || ! -x $root/configure ]]; then
        say "building in $build"
        [[ -x $root/configure ]] || quietly autoreconf --install "$root"
        [[ $build == "$root" || ! -f $root/config.status ]] ||
            die "$root is configured in place: unset MARKUS_BUILD, or run 'make distclean' there"
        quietly "$root/configure"
        sed -n 's/^configure:[0-9]*: WARNING: /tools\/dev: /p' config.log >&2
    elif grep -q "^ac_cv_path_LLVM_CONFIG=" config.log && ! grep -q '^LLVM_BINDIR = /' Makefile &&
        [[ $(command -v llvm-config-19) && $* != runnable ]]; then
        say "configuring again, for LLVM 19"
        quietly ./config.status --recheck
    fi
    # In one make, `all` recurses and so races with the other targets for their common objects.
    for target; do
        quietly make -j"$(nproc)" "$target"
    done
)
