# shellcheck shell=bash
# Splits a package's GPU code into the outputs that are named after families, and checks its coverage.

# The build's own Python modules are none of its business.
archsplit() {
    env -u PYTHONPATH -u PYTHONHOME @archsplit@ "$@"
}

# families.nix must agree.
_archsplitIsFamily() {
    local -a named=()
    concatTo named archsplitFamilies
    [[ $1 =~ ^((gfx|sm)[0-9].*|ptx|spirv)$ || " ${named[*]} " == *" $1 "* ]]
}

# The arguments are directories that have a tree for each output. Without any, the outputs themselves are split.
# shellcheck disable=SC2120 # merge.nix gives them.
archsplitOutputs() {
    local output build gpu
    local -a options=() config=() paths=() gpus=() checkFlags=()
    [[ -z ${archsplitConfig-} ]] || config=(--config "$archsplitConfig")
    for output in $(getAllOutputNames); do
        if _archsplitIsFamily "$output"; then
            options+=(--family "$output=${!output}")
        else
            options+=(--output "$output=${!output}")
        fi
        paths+=("${!output}")
    done
    for build in "$@"; do
        options+=(--build "$build")
    done
    ARCHSPLIT_LOADER=@loader@ archsplit nix --name "${pname:-${name-}}" "${config[@]}" "${options[@]}"

    concatTo gpus gpuTargets cudaCapabilities
    concatTo checkFlags archsplitCheckFlags
    for gpu in "${gpus[@]}"; do
        checkFlags+=(--gpu "$gpu")
    done
    if ((${#gpus[@]} == 0)); then
        echo "archsplit: neither gpuTargets nor cudaCapabilities lists a GPU, so each that has any code must be covered" >&2
    fi
    archsplit check "${config[@]}" "${checkFlags[@]}" "${paths[@]}"
}

archsplitPhase() {
    runHook preArchsplit
    archsplitOutputs
    runHook postArchsplit
}

# After fixup, because strip and patchelf would change what the split has recorded.
if [[ -z ${dontArchsplit-} ]]; then
    appendToVar preDistPhases archsplitPhase
fi
