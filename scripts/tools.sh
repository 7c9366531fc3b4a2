# shellcheck shell=bash
# What test.sh and test_wine.sh share. Each function installs only what is missing.

step() {
    printf '\n== %s\n' "$*"
    "$@"
}

install_packages() {
    command -v apt-get >/dev/null || {
        echo "There is no apt-get, so these must be installed already: $*" >&2
        return
    }
    local package missing=() available=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || apt=(sudo "${apt[@]}")
    step "${apt[@]}" update
    for package in "${missing[@]}"; do
        if apt-get --simulate install "$package" >/dev/null 2>&1; then
            available+=("$package")
        else
            echo "This release has no package $package; the tests that need it will say so." >&2
        fi
    done
    step "${apt[@]}" install -y --no-install-recommends "${available[@]}"
}

# The environment keeps a copy of the lists that it was made from, and is made anew when they change.
install_python_tools() {
    local lists=(tests/requirements.txt tests/programs.txt)
    if ! cmp -s <(cat "${lists[@]}") .venv/requirements.txt || ! .venv/bin/python -c ''; then
        step python3 -m venv --clear .venv
        step .venv/bin/python -m pip install --quiet --requirement tests/requirements.txt
        step .venv/bin/python -m pip install --quiet --no-deps --requirement tests/programs.txt
        cat "${lists[@]}" >.venv/requirements.txt
    fi
}
