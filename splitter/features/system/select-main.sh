# shellcheck shell=sh disable=SC2016 # Dollars in single quotes are apt's, awk's and dpkg's.
# Builds and installs a selector, with nothing that a minimal Debian or Fedora lacks. `archsplit select` runs it too.
# machine.py and selection.py in archsplit's source, which `detect` uses, say why each rule is as it is.
#
# A list is words between spaces, a table is a list of KEY=VALUE, and a GPU is written as in a package's name.
set -efu
export LC_ALL=C

# The generated part goes here.

KNOWN=$(echo "$SERIES" | tr , ' ')
# `archsplit select --root` sets it and DPKG_ADMINDIR, to choose for another system than this one.
ROOT=${ARCHSPLIT_ROOT:-}
SYSFS=${ARCHSPLIT_SYSFS:-$ROOT/sys}
PROCFS=${ARCHSPLIT_PROCFS:-$ROOT/proc}

NO_CHOICE='No choice has been made, so split libraries get the code for every GPU.'
EVERY_GPU_AGAIN='Split libraries will get the code for every GPU, now and later.'

usage() {
    cat <<END
Usage: archsplit-select [GPU...] [--none | --all] [--yes] [--output DIR]

Makes apt, dnf or zypper install and keep only the code for this machine's
GPUs, for every library that archsplit has split.

  GPU               choose this one instead: gfx1100, sm_86, 8.6, H100 or gfx10
  --none            no GPU code at all, for build chroots and images
  --all             forget the choice, and get every GPU's code back
  -y, --yes         do not ask
  -o, --output DIR  write the selector package there, and install nothing
END
}

# Whatever was typed or read must not steer the terminal.
say() { printf '%s\n' "$@" | tr -c '[:print:]\n' '?'; }

fail() {
    say "archsplit-select: error: $1" ${2:+"archsplit-select: hint: $2"} >&2
    exit 2
}

has() { case " $1 " in *" $2 "*) ;; *) return 1 ;; esac; }
matches() { printf '%s\n' "$1" | grep -Eqx -- "$2"; }
words() { printf '%s\n' "$1" | tr -s ',;[:space:]' ' '; }
joined() { printf '%s\n' "$1" | awk -v OFS="$2" '{ $1 = $1; print }'; }
major() { echo "${1%??}"; }
quoted() { printf '%s\n' "$1" | sed 's/[^A-Za-z0-9_./+,:=@-]/\\&/g'; }
spelled() { printf '%s\n' "$1" | sed 's/\bsm/sm_/g'; }

look_up() {
    for row in $1; do
        if [ "${row%%=*}" = "$2" ]; then words "${row#*=}"; fi
    done
}

# The entries of a directory, with node 10 after node 9.
children() {
    find "$1/" -mindepth 1 -maxdepth 1 -printf '%f\n' 2>/dev/null | awk '{ print length, $0 }' | sort -n | cut -d' ' -f2
}

content() { tr '\0' '\n' 2>/dev/null <"$1" || :; }

# ---- Choosing ----

# `labels` are what was asked for, `gpus` all that get code, and `kept` the tags that are not skipped.
labels='' gpus='' kept=''

known_like() { for each in $KNOWN; do case $each in "$1"??) echo "$each" ;; esac done | xargs; }

choose() {
    labels="$labels $1"
    case $1 in
    amd) gpus="$gpus $(echo "$KNOWN" | sed 's/sm[0-9]*//g')" kept="$kept $AMD_MAJORS spirv" ;;
    nvidia) gpus="$gpus $(echo "$KNOWN" | sed 's/gfx[0-9a-f]*//g')" kept="$kept ptx" ;;
    gfx? | gfx??) gpus="$gpus $(known_like "$1")" kept="$kept $1" ;;
    gfx*)
        gpus="$gpus $1"
        has "$KNOWN" "$1" || kept="$kept spirv"
        ;;
    *)
        gpus="$gpus $1 $(look_up "$TWINS" "$1")"
        if ! has "$KNOWN" "$1"; then gpus="$gpus $(nearest_below "$1")" kept="$kept ptx"; fi
        ;;
    esac
}

nearest_below() { echo "$KNOWN" | tr ' ' '\n' | awk -v n="${1#sm}" '/^sm/ && substr($0, 3) + 0 < n + 0' | tail -n 1; }

# The GPUs of a list, without what other tools print around them.
listed() {
    text=$(printf '%s\n' "$1" | tr '[:upper:]' '[:lower:]')
    from_rocminfo=$(printf '%s\n' "$text" | sed -nE '/-generic/d; s/^\s*name:\s+(\S*gfx\S+).*/\1/p')
    printf '%s\n' "${from_rocminfo:-$text}" | sed -E -e "$PRODUCTS" -e 's/\(([0-9]+), *([0-9])\)/\1.\2/g' |
        tr -s "][(){}\"',;[:space:]" '\n' |
        sed -E '/^(gfx000|name:|-gencode|(-gencode=)?arch=compute_\w+)$/d; s/^([a-z0-9_:-]*=)*(amdgcn-amd-amdhsa--)?//' |
        sed -E 's/^(gfx[0-9a-f]+)-strict/\1/'
}

choose_named() {
    members=$(look_up "$SETS" "$1")
    if has "$AMD_MAJORS" "$1"; then
        choose "$1"
    elif [ "$1" = native ]; then
        [ "$found" ] || fail "'native' stands for this machine's GPUs, and it has none" 'name the GPUs themselves'
        for device in $found; do choose "$device"; done
    elif [ "$members" ]; then
        for member in $members; do choose_named "$member"; done
    elif has 'ptx spirv' "$1"; then
        fail "'$1' serves different GPUs in different libraries" 'name the GPU itself'
    elif matches "$1" "$PROCESSOR_PATTERN(:(sramecc|xnack)[+-])*"; then
        choose "${1%%:*}"
    elif matches "$1" '(sm[_-]?|compute_)?[1-9][0-9]?\.?[0-9][af]?(\+ptx|-real|-virtual)?'; then
        number=$(echo "$1" | tr -cd 0-9)
        if ! has "$KNOWN" "sm$number" && ! matches "$1 $number" "[a-z].* ($UNLISTED_CAPABILITY)"; then
            fail "'$1' names no GPU" 'write it like gfx1030, sm_86 or 8.6'
        fi
        choose "sm$number"
    else
        fail "'$1' is not a GPU" 'write it like gfx1030, sm_86 or 8.6'
    fi
}

settle_choice() {
    labels=$(for label in $labels; do echo "$label"; done | awk '{ print substr($0, 1, 2), length, $0 }' |
        sort -u -k1,1 -k2,2n -k3,3 | cut -d' ' -f3 | xargs)
    amd_cards=''
    for gpu in $gpus; do
        case $gpu in gfx*)
            kept="$kept $(major "$gpu")"
            has "$INTEGRATED" "$gpu" || amd_cards="$amd_cards $gpu"
            ;;
        esac
    done
    for gpu in ${amd_cards:-$gpus}; do gpus="$gpus $(look_up "$STAND_INS" "$gpu")"; done
    kept="$kept $gpus ${labels:+other}"
}

# What the selector provides, so that metapackages do not ask for the other families.
skipped_tags() {
    for tag in $AMD_MAJORS $KNOWN ptx spirv other; do has "$kept" "$tag" || printf 'archsplit-skip-%s ' "$tag"; done
}

# What it conflicts with: only tags that no family with a chosen GPU can have, in any library.
forbidden_tags() {
    for tag in $AMD_MAJORS; do has "$kept" "$tag" || printf 'archsplit-code-%s ' "$tag"; done
    case $kept in *gfx*) ;; *) printf 'archsplit-code-spirv ' ;; esac
    has "$kept" ptx || printf 'archsplit-serves-later '
    has "$kept" other || printf 'archsplit-code-other '
    for series in $SERIES; do
        rest=$(words "$series") kinds=serves
        case $series in gfx*) if has "$kept" "$(major "${series%%,*}")"; then kinds='serves spans'; fi ;; esac
        for first in $rest; do
            for last in $rest; do
                if has "$gpus" "$last"; then break; fi
                for kind in $kinds; do printf 'archsplit-%s-%s-%s ' "$kind" "$first" "$last"; done
            done
            rest=${rest#* }
        done
    done
}

# ---- Telling the user ----

# By the tables that the loader reads, which have a line "all N-all" and a line "GPU PACKAGE" for each GPU with code.
tell_of_missing_code() {
    for label in $labels; do
        has "$gpus" "$label" || continue
        find "$ROOT/usr/lib" "$ROOT/usr/lib64" -maxdepth 4 -path '*/archsplit/*/packages' -exec awk -v gpu="$(spelled "$label")" '
            $1 == "all" { library = substr($2, 1, length($2) - 4) }
            substr($1, 1, 2) == substr(gpu, 1, 2) { of_vendor[library] }
            $1 == gpu { served[library] }
            END { for (library in of_vendor) if (!(library in served)) print library " has no code for " gpu }
        ' {} + 2>/dev/null | sort | tr -c '[:print:]\n' '?'
    done
}

tell_of_integrated() {
    spare='' cards='' visible='' number=0
    for gpu in $topology; do
        if has "$INTEGRATED" "$gpu"; then spare=$gpu; else visible="$visible $number"; fi
        number=$((number + 1))
    done
    for gpu in $found; do has "$INTEGRATED amd nvidia $cards" "$gpu" || cards="$cards $gpu"; done
    if [ ! "$spare" ] || [ ! "$cards" ]; then return; fi
    say "$spare is an integrated GPU, and this machine also has a card."
    if has "$labels" "$spare"; then say "  To leave out its code:  archsplit-select$(spelled "$cards")"; fi
    if [ "$visible" ]; then
        say "  To hide it from HIP:    export ROCR_VISIBLE_DEVICES=$(joined "$visible" ,)" \
            '  HIP can fail on every GPU if a library has no code for one that it sees.'
    fi
}

# ---- What every package manager's part needs ----

# Copies the selector into the output directory, and sets `file`.
hand_over() {
    # A package manager takes an argument for a file only if it starts like a path.
    case $output in /* | ./*) file=$output/${1##*/} ;; *) file=./$output/${1##*/} ;; esac
    { mkdir -p "${file%/*}" && cp "$1" "$file.new" && mv "$file.new" "$file"; } 2>/dev/null ||
        { rm -f "$file.new" && fail "cannot write into $output"; }
    say "Wrote ${file#./}. To install it:"
}

get_consent() {
    as_root=''
    if [ "$(id -u)" != 0 ]; then
        as_root=$(command -v sudo) || fail 'installing the selector needs root' 'run this as root'
    fi
    if [ ! "$yes" ]; then
        printf 'Continue? [Y/n] '
        read -r reply || { echo && fail 'no answer was given, so nothing was changed' 'pass --yes'; }
        matches "$reply" '\s*([Yy]([Ee][Ss])?)?\s*' || { say 'Nothing was changed.' && exit 1; }
    fi
}

privileged() { ${as_root:+"$as_root"} "$@"; }

# The other parts go here.

names='' none='' all='' yes='' output=''
while [ $# -gt 0 ]; do
    case $1 in
    --none) none=yes ;;
    --all) all=yes ;;
    -y | --yes) yes=yes ;;
    --output=?*) output=${1#*=} ;;
    -o | --output)
        [ "${2-}" ] || fail "$1 needs a directory"
        output=$2 && shift
        ;;
    -h | --help) usage && exit ;;
    --version) say "archsplit-select $VERSION" && exit ;;
    --) shift && names="$names${*:+ $*}" && break ;;
    -*) fail "there is no option $1" 'see archsplit-select --help' ;;
    *) names="$names $1" ;;
    esac
    shift
done

umask 022
work=$(mktemp -d) || fail 'cannot make a temporary directory'
trap 'rm -rf "$work"' EXIT
trap 'fail interrupted' HUP INT TERM
work=$(realpath "$work")

if [ "$all" ]; then
    [ ! "$names$none$output" ] || fail '--all cannot be combined with GPUs, --none or --output'
    if is_rpm_system; then forget_with_rpm; else forget_with_apt; fi
    exit
fi
if [ "$none" ] && [ "$names" ]; then fail '--none cannot be combined with GPUs or families'; fi
if [ ! "$none" ]; then
    find_in_topology
    [ "$ROOT" ] || find_by_nvidia_smi
    find_on_pci
    find_tegra
    find_behind_wsl
fi
if [ "$names" ]; then
    for word in $(listed "$names"); do choose_named "$word"; done
else
    for word in $found; do choose "$word"; done
fi
settle_choice
[ "$labels$none" ] || fail 'no GPU was named or found' 'name one, or pass --none to install no GPU code'
choice=$(joined "${labels:-no GPU}" "${labels:+,} ")

if [ ! "$names$none" ]; then say "Found: $(spelled "$choice")"; fi
for label in $labels; do
    if has 'amd nvidia' "$label"; then
        say "A GPU cannot be identified, so all $label code is kept. If you know what it is, name it."
    fi
done
tell_of_missing_code
tell_of_integrated

if is_rpm_system; then select_with_rpm; else select_with_apt; fi
