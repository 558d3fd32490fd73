# shellcheck shell=bash
# Copies of store paths that refer to each other as their originals did.

# copyOutput FROM TO
copyOutput() {
    cp -a --reflink=auto "$1" "$2"
    chmod -R u+w "$2"
}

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
        mkdir -p "$3/$(dirname "./$path")"
        if [[ -L $1/$path ]]; then
            # Its target may have stayed behind.
            cp -P "$1/$path" "$3/$path"
        else
            ln -s "$1/$path" "$3/$path"
        fi
    done <"$list"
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
