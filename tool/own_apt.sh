# shellcheck shell=bash
# An apt with its own lists and downloads, which needs no root and changes nothing on the system. It fetches
# from the system's own mirrors.

# own_apt FOLDER ARCHITECTURE APT_ARGUMENT...: FOLDER is absolute. The architecture `source` gives source packages.
own_apt() {
    local folder=$1 kind=deb architecture=$2 options
    [[ $architecture != source ]] || kind=deb-src architecture=$(dpkg --print-architecture)
    options=(-qq -o "Dir::Etc::SourceList=$folder/sources.list" -o Dir::Etc::SourceParts=-
        -o "Dir::State=$folder" -o "Dir::State::Status=$folder/status" -o "Dir::Cache=$folder"
        -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture" -o Acquire::Languages=none
        -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=true -o Acquire::Retries=3)
    if [[ ! -f $folder/updated ]]; then
        mkdir -p "$folder/lists/partial" "$folder/archives/partial"
        : >"$folder/status"
        # shellcheck disable=SC2016 # apt fills in these fields.
        apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE) $(COMPONENT)' |
            awk -v kind=$kind -v release="$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" \
                '$2 == release && $3 ~ /^(main|universe)$/ && $1 ~ /\/(debian|ubuntu|ubuntu-ports)\/$/ { print kind, $0 }' |
            sort -u >"$folder/sources.list"
        [[ -s $folder/sources.list ]] || return 1
        # The system's hooks belong to the system's own lists.
        printf '#clear APT::Update;\n' >"$folder/apt.conf"
        apt-get "${options[@]}" -c "$folder/apt.conf" --error-on=any update >&2 && touch "$folder/updated" || return
    fi
    apt-get "${options[@]}" "${@:3}" >&2
}

# unpack_packages FOLDER ARCHITECTURE ROOT PACKAGE...: just those packages, without what they depend on.
unpack_packages() {
    local downloads=$1/downloads package
    rm -rf "$downloads"
    mkdir -p "$downloads" "$3"
    (cd "$downloads" && own_apt "$1" "$2" download "${@:4}") || return
    for package in "$downloads"/*.deb; do dpkg-deb --extract "$package" "$3"; done
    rm -r "$downloads"
}
