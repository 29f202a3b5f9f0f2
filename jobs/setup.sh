# shellcheck shell=bash
# Installs what is missing and builds. Sourced by jobs/quickstart.sh, tests/run.sh and
# tests/lint.sh, from the top of the checkout.
#
#   GANGLION_PACKAGES=apt|conda|none   where libraries come from. Default: Debian's packages if
#                                      they can be had, else what is there, else conda-forge
#   GANGLION_BUILD=DIR                 the build folder. Default: build

DEBIAN_PACKAGES=(
    build-essential cmake pkg-config openmpi-bin libopenmpi-dev libhdf5-openmpi-dev libdnnl-dev
    liblapack-dev libjansson-dev libxxhash-dev nettle-dev zlib1g-dev libarchive-dev libjpeg-dev
    libpng-dev libwebp-dev libtiff-dev libgif-dev libutf8proc-dev
    libheif-dev libavif-dev libopenjp2-7-dev liblcms2-dev liblmdb-dev
)
CONDA_FOLDER=$PWD/.env
CMAKE_FLAGS=()
GANGLION_BUILD=$(realpath -m "${GANGLION_BUILD:-build}")
export GANGLION_BUILD

say() {
    printf '==> %s\n' "$*" >&2
}

have() {
    command -v "$1" >/dev/null
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif ! have sudo; then
        return 1
    elif [[ -t 0 ]]; then
        sudo "$@"
    else
        sudo -n "$@"
    fi
}

# Succeeds if the named Debian packages are installed afterwards.
install_debian_packages() {
    have dpkg-query && have apt-get || return 1
    local package missing=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "Installing ${missing[*]}"
    as_root true || return 1
    as_root apt-get update -qq || true # one unreachable source need not stop us
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        -o DPkg::Lock::Timeout=120 "${missing[@]}" >/dev/null
}

# Succeeds if the libraries are there already, as they are after `module load` on a cluster.
libraries_are_present() {
    have cmake && have mpirun || return 1
    local probe status=0
    probe=$(mktemp -d)
    cmake -S . -B "$probe" -DGANGLION_CUDA=OFF >/dev/null 2>&1 || status=1
    rm -rf "$probe"
    return $status
}

# Creates .env from environment.yml, unless it is up to date, and puts it on the paths.
use_conda_environment() {
    if ! cmp -s environment.yml "$CONDA_FOLDER/environment.yml"; then
        local create
        if have micromamba; then
            create=(micromamba create --yes)
        elif have mamba; then
            create=(mamba env create --yes)
        elif have conda; then
            create=(conda env create)
        else
            return 1
        fi
        say "Creating $CONDA_FOLDER from conda-forge"
        rm -rf "$CONDA_FOLDER"
        "${create[@]}" --quiet --prefix "$CONDA_FOLDER" --file environment.yml >&2 || return 1
        cp environment.yml "$CONDA_FOLDER/"
    fi
    export PATH=$CONDA_FOLDER/bin:$PATH CMAKE_PREFIX_PATH=$CONDA_FOLDER
    export PKG_CONFIG_PATH=$CONDA_FOLDER/lib/pkgconfig:$CONDA_FOLDER/share/pkgconfig
    CMAKE_FLAGS=("-DOpenMP_gomp_LIBRARY=$CONDA_FOLDER/lib/libgomp.so.1") # the one oneDNN uses
}

# Provides the libraries. Arguments are further Debian packages that the caller wants.
install_libraries() {
    local packages=("${DEBIAN_PACKAGES[@]}" "$@") source=${GANGLION_PACKAGES:-}
    [[ -z $source && -f $CONDA_FOLDER/environment.yml ]] && source=conda
    case $source in
    none) return 0 ;;
    apt) install_debian_packages "${packages[@]}" && return ;;
    conda) use_conda_environment && return ;;
    "") install_debian_packages "${packages[@]}" || libraries_are_present ||
        use_conda_environment && return ;;
    *) say "GANGLION_PACKAGES is '$source', but must be apt, conda or none" && exit 2 ;;
    esac
    cat >&2 <<END
Ganglion's libraries could not be installed. On Debian or Ubuntu, have this run as root:

    apt-get install ${packages[*]}

Without root, put micromamba, mamba or conda on the PATH and run this script again: it then takes
the libraries from conda-forge. docs/install.md has the details.
END
    exit 1
}

# Installs the named requirements file into .venv, and puts that on the PATH.
use_python_tools() {
    local stamp=.venv/${1//\//-}
    if ! cmp -s "$1" "$stamp"; then
        say "Installing $1 into .venv"
        [[ -x .venv/bin/pip ]] || python3 -m venv .venv
        .venv/bin/pip install --quiet --disable-pip-version-check -r "$1"
        cp "$1" "$stamp"
    fi
    export PATH=$PWD/.venv/bin:$PATH
}

# Arguments go to CMake.
configure() {
    cmake -S . -B "$GANGLION_BUILD" "${CMAKE_FLAGS[@]}" "$@"
}

build() {
    cmake --build "$GANGLION_BUILD" --parallel "$(nproc)"
}
