# Shared by the scripts in this folder and in bench/. It moves to the project's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

build_packages=(gcc make libc6-dev cmake ninja-build pkgconf libhts-dev libinih-dev libjansson-dev
    libopenblas-dev zlib1g-dev libcurl4-gnutls-dev libssl-dev libminizip-dev libhdf5-dev
    libsqlite3-dev libyaml-dev glslc libvulkan-dev)
# And to build the tests and the bundle
check_packages=("${build_packages[@]}" g++ libcmocka-dev libegl1 libxext6)

cutlass=nvidia-cutlass==4.2.0.0

# A line of "URI CODENAME" for each of this machine's sources of Debian 12.
debian_sources() {
    apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' 'Component: main' |
        awk '$2 ~ /^bookworm(-updates|-security)?$/' | sort -u
}

# On a cluster sudo is often there, and would ask for a password only to refuse.
may_sudo() {
    command -v sudo >/dev/null && { [[ " $(id -Gn) " =~ \ (sudo|admin|wheel)\  ]] || sudo -nl &>/dev/null; }
}

# Installs those of the Debian packages that are missing. Elsewhere it leaves that to the user.
install_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "This is not Debian; rt needs the equivalents of: $*" >&2
        return
    fi
    local missing=() package as_root=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        if ! may_sudo; then
            echo "Some packages are missing, and only an administrator can install them:" >&2
            echo "  apt-get install ${missing[*]}" >&2
            return 1
        fi
        as_root=(sudo)
    fi
    echo "Installing ${missing[*]}" >&2
    "${as_root[@]}" apt-get update -qq >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

pip_install() {
    install_packages python3 python3-venv ca-certificates
    [[ -x build/venv/bin/pip ]] || python3 -m venv build/venv
    build/venv/bin/pip install --quiet --disable-pip-version-check "$@"
}

# Puts the packages of a requirements file in build/venv.
install_python() { pip_install -r "$1"; }

# Puts CUTLASS's headers in build/cutlass, where the build looks, if there is a CUDA compiler.
install_cutlass() {
    local places=$PATH:${CUDA_HOME-}/bin:${CUDA_PATH-}/bin:/usr/local/cuda/bin
    if [[ ! -d build/cutlass && ! ${CUTLASS_PATH-} ]] && PATH=$places command -v nvcc >/dev/null; then
        pip_install --no-deps --no-compile --target build/cutlass "$cutlass"
    fi
}

build() {
    cmake --preset "$1" --log-level=WARNING >/dev/null
    cmake --build --preset "$1" >&2
}

# A glslc and a lavapipe that know cooperative matrices, in build/mesa, if micromamba is there.
install_mesa() {
    [[ -x build/mesa/bin/glslc ]] || ! command -v micromamba >/dev/null ||
        micromamba create --yes --quiet --prefix "$PWD/build/mesa" --channel conda-forge \
            'mesa-lavapipe>=26' shaderc vulkan-validation-layers
}

# The test build, with every kernel that a GPU could run.
build_for_gpus() {
    install_packages "${check_packages[@]}"
    install_cutlass
    install_mesa
    [[ ! -x build/mesa/bin/glslc ]] ||
        cmake --preset test --log-level=WARNING -DRT_GLSLC="$PWD/build/mesa/bin/glslc" >/dev/null
    build test
    [[ -f build/plugins/vulkan/linear_matrix.inc ]] ||
        echo "This build has no Vulkan shaders for matrix units: they need a newer glslc." >&2
}
