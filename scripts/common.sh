# What the scripts in this folder share. Sourcing it moves to the top of the source tree.
# shellcheck shell=bash

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

passed=0 failed=0 skipped=0

heading() {
    printf '\n== %s\n' "$*"
}

die() {
    echo "${0##*/}: $*" >&2
    exit 2
}

# Prints the comment at the top of the running script.
usage() {
    sed -n '2,/^[^#]/s/^# \{0,1\}//p' "scripts/${0##*/}"
}

# Prints the totals, and fails if anything did.
summary() {
    echo "$passed passed, $failed failed, $skipped skipped"
    ((failed == 0))
}

# Installs those of the named Debian packages that are missing.
need_packages() {
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian; assuming that the equivalents of these are installed: $*"
        return
    fi
    local package missing=() sudo=()
    for package; do
        dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null |
            grep -qx installed || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    heading "Installing missing packages: ${missing[*]}"
    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
        sudo=(sudo)
    fi
    # One unreachable source fails the update, though the others may have all that is needed.
    "${sudo[@]}" apt-get -qq update || true
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq install --no-install-recommends "${missing[@]}" ||
        die "could not install ${missing[*]}"
}

# What it takes to build Weft and run an MPI job on it, and the packages named.
need_build_packages() {
    need_packages g++ meson ninja-build pkg-config libspdlog-dev libinih-dev libhwloc-dev \
        libcli11-dev nlohmann-json3-dev libibverbs-dev libfabric-dev libpmix-dev libsodium-dev \
        openmpi-bin libopenmpi-dev iproute2 "$@"
}

# The same for a build with tests, and for linting it.
need_test_packages() {
    need_build_packages catch2 libucx-dev hpcc clang clang-format clang-tidy shellcheck jq python3 \
        mpich libmpich-dev python3-mpi4py qemu-system-x86 busybox-static cpio kmod xz-utils \
        ibverbs-providers libclang-rt-dev valgrind cmake make git mypy lld nftables socat
}

# configure FOLDER [OPTION...]: sets up a build folder, or changes the options of one.
configure() {
    local again=()
    [[ -f $1/build.ninja ]] && again=(--reconfigure)
    meson setup "${again[@]}" "$@"
}

# configure_sanitized FOLDER SANITIZERS [OPTION...]: sets up an instrumented build, with assertions on.
# Optimising such code takes far longer than it saves in tests.
configure_sanitized() {
    configure "$1" -Dtests=enabled -Db_sanitize="$2" -Db_lundef=false \
        -Db_ndebug=false -Doptimization=0 -Ddebug=false -Dcpp_args=-g1 "${@:3}" >/dev/null
}

# configure_fuzzing LEVEL: sets up build-fuzz/, with AddressSanitizer and UBSan, optimised to that level.
configure_fuzzing() {
    # GNU ld takes several times as long to link these programs.
    CC=clang CXX=clang++ CC_LD=lld CXX_LD=lld configure_sanitized build-fuzz address,undefined \
        -Doptimization="$1" '-Dcpp_args=-g1 -fsanitize=fuzzer-no-link -fno-sanitize-recover=undefined'
}

# Sets fixed_addresses to the words that go before a sanitized command. Debian 12's runtimes crash at
# random under the wider address randomisation of newer kernels.
find_fixed_addresses() {
    fixed_addresses=(setarch --addr-no-randomize)
    "${fixed_addresses[@]}" true 2>/dev/null || fixed_addresses=()
}

# conda_prefix SPEC...: prints the folder that holds conda-forge's packages, and installs them in the
# user's cache on first use. Fails without micromamba.
conda_prefix() {
    local name=$*
    local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/weft/${name//[= ]/-}
    if [[ ! -f $prefix/.complete ]]; then
        command -v micromamba >/dev/null || return
        echo "Installing conda-forge's $name in $prefix" >&2
        rm -rf "$prefix"
        micromamba create --quiet --yes --prefix "$prefix" --override-channels \
            --channel conda-forge "$@" >&2 || return
        touch "$prefix/.complete"
    fi
    echo "$prefix"
}
