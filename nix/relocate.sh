# shellcheck shell=bash
# Copies of store paths that refer to each other as their originals did.

# copyOutput FROM TO
copyOutput() {
    cp -a --reflink=auto "$1" "$2"
    chmod -R u+w "$2"
}

# addDebugFiles FROM TO: they go by build ID, so those of all pieces can lie side by side.
addDebugFiles() {
    mkdir -p "$2"
    cp -a --reflink=auto --no-preserve=mode "$1/." "$2"
}

# The hook leaves this file in each output that has lost code to a family.
_archsplitMark=lib/archsplit/needs-families

# linkFamily PATH FAMILY/OUTPUT TREE: gives TREE the files that left the output for the family, which is at PATH.
linkFamily() {
    local lists=$1/nix-support/archsplit-1 path
    local list=$lists/$2
    if [[ ! -d $lists ]]; then
        echo "archsplit: error: $1 was not made by archsplitHook, or by a newer one" >&2
        return 1
    fi
    [[ -e $list ]] || return 0
    while IFS= read -r -d '' path; do
        # A joined tree may have only some directories, and may have a link in place of a whole one.
        if [[ -e $3/$path || -L $3/$path || $(realpath -m "$3/$path") != "$(realpath "$3")"/* ]]; then continue; fi
        if [[ ${4-} == joined && ! -d $3/${path%%/*} ]]; then continue; fi
        mkdir -p "$3/$(dirname "./$path")"
        if [[ -L $1/$path ]]; then
            # Its target may have stayed behind.
            cp -P "$1/$path" "$3/$path"
        else
            ln -s "$1/$path" "$3/$path"
        fi
    done <"$list"
    markComplete "$3"
}

# markComplete TREE
markComplete() {
    [[ $(realpath -m "$1/${_archsplitMark%/*}") != "$(realpath "$1")"/* ]] || rm -f "$1/$_archsplitMark"
}

# linkJoined PATH FAMILY/OUTPUT TREE MEMBER: the same for a tree of links, if any ends in the output MEMBER.
linkJoined() {
    local ends
    ends=$(find "$3" -type l -printf '%l\n' -exec realpath -m {} +)
    [[ $ends != *"$4/"* ]] || linkFamily "$1" "$2" "$3" joined
}

# linkLoaders TREE: a library's run path starts where the link lies that it is opened by, which may be in another package.
linkLoaders() {
    local link library route place
    while IFS= read -r -d '' link; do
        library=$(realpath "$link")
        [[ $library == "$NIX_STORE"/* && $library != "$1"/* ]] || continue
        route=${library#"$NIX_STORE"/}
        [[ -d $NIX_STORE/${route%%/*}/${_archsplitMark%/*} ]] || continue
        route=$(LC_ALL=C grep -aoE '[$]ORIGIN/([^:[:cntrl:]]*/)?archsplit/[^:/[:cntrl:]]+' "$library" | tail -n 1) || continue
        place=$(realpath -m "${link%/*}/${route#*/}")
        if [[ -n $route && $place == "$1"/* && ! -e $place ]]; then
            mkdir -p "${place%/*}"
            ln -s "$(realpath "${library%/*}/${route#*/}")" "$place"
        fi
    done < <(find "$1" -type l -xtype f -print0)
}

# requireCode TREE GRAPH...: fails if TREE leads to a library without GPU code. Each GRAPH is of exportReferencesGraph.
requireCode() {
    local tree=$1 path count reference route failed=0
    local -A references=() user=()
    local -a pending=("$tree")
    shift
    while read -r path && read -r _ && read -r count; do
        references[$path]=""
        while ((count--)) && read -r reference; do references[$path]+=" $reference"; done
    done < <(cat "$@")
    # Nix has not yet scanned TREE itself.
    for path in "${!references[@]}"; do path=${path##*/} && echo "${path:0:32}"; done >hashes
    find "$tree" -type l -printf '%l\n' >links
    { LC_ALL=C grep -rahoFf hashes "$tree" links || (($? == 1)); } | sort -u >used
    # Not through a pipe, which grep would leave unread if it has no patterns.
    printf '%s\n' "${!references[@]}" >paths
    references[$tree]=$(grep -Ff used paths || (($? == 1)))
    user[$tree]=""
    while ((${#pending[@]})); do
        path=${pending[-1]} && unset 'pending[-1]'
        if [[ -f $path/$_archsplitMark && ! -L $path/$_archsplitMark && ! -L $path/lib && ! -L $path/lib/archsplit ]]; then
            route=$path reference=$path
            while reference=${user[$reference]} && [[ -n $reference ]]; do route="$reference -> $route"; done
            echo "withFamilies: $path has no GPU code, and the result leads to it: $route" >&2
            echo "withFamilies: its families are $(<"$path/$_archsplitMark")" >&2
            failed=1
        fi
        for reference in ${references[$path]-}; do
            [[ -v user[$reference] ]] || { user[$reference]=$path && pending+=("$reference"); }
        done
    done
    if ((failed)); then
        echo "withFamilies: choose one of those, list the package in allowEmpty, or make it one of its user's buildInputs" >&2
    fi
    return "$failed"
}

# replaceHashes TREE [OLD NEW]...: each pair is two store paths of one name, so no file changes its size.
replaceHashes() {
    local tree=$1 script="" old new file target
    local -a patterns=()
    shift
    while (($#)); do
        old=${1##*/} new=${2##*/}
        script+="s/${old:0:32}/${new:0:32}/g;"
        patterns+=(-e "${old:0:32}")
        shift 2
    done
    # grep exits with 1 if no file has any.
    { LC_ALL=C grep -rlZF "${patterns[@]}" "$tree" || (($? == 1)); } | LC_ALL=C xargs -0r sed -i "$script"
    find "$tree" -type l -lname '/*' -printf '%p\0%l\0' | LC_ALL=C sed -z "2~2{$script}" |
        while IFS= read -r -d '' file && IFS= read -r -d '' target; do
            [[ $(readlink "$file") == "$target" ]] || ln -sfn "$target" "$file"
        done
}
