# shellcheck shell=bash disable=SC2154 # Nix sets the variables.
# A stand-in for stdenv's setup script, with what the hook needs of it. The tools are the machine's own.
set -euo pipefail

getAllOutputNames() { echo "$outputs"; }
runHook() { eval "${!1-}"; }
appendToVar() { printf -v "$1" '%s %s' "${!1-}" "$2"; }
concatTo() {
    local -n list=$1
    local variable words
    for variable in "${@:2}"; do
        read -ra words <<<"${!variable-}"
        list+=("${words[@]}")
    done
}

activate() {
    local input
    for input in "$@"; do
        PATH=$input/bin:$PATH
        # shellcheck disable=SC1091
        [[ ! -e $input/nix-support/setup-hook ]] || source "$input/nix-support/setup-hook"
        # shellcheck disable=SC2046
        activate $(cat "$input/nix-support/propagated-build-inputs" 2>/dev/null)
    done
}

unpackPhase() { cp -r --no-preserve=mode "$src" source && cd source; }
configurePhase() { :; }
buildPhase() { :; }
fixupPhase() {
    local output
    [[ -z ${separateDebugInfo-} ]] || mkdir -p "$debug/lib/debug"
    for output in $outputs; do
        [[ ! -d ${!output} ]] || find "${!output}" -type f -name '*.so*' -exec strip -S {} + -exec patchelf --shrink-rpath {} \;
    done
}

genericBuild() {
    local phase
    if [[ -n ${buildCommand-} ]]; then
        eval "$buildCommand"
        return
    fi
    for phase in ${src+unpackPhase} configurePhase buildPhase installPhase fixupPhase ${preDistPhases-}; do
        eval "${!phase-$phase}"
    done
}

PATH=/usr/bin:/bin
# shellcheck disable=SC2086
activate ${nativeBuildInputs-}
