#!/usr/bin/env bash
# Turns the binaries that build.sh made into the files of a release.
set -euo pipefail
umask 022
export LC_ALL=C
unset CDPATH

usage() {
    cat <<'END'
Usage: packaging/package.sh [OPTION...] BINARIES OUT

Packages each BINARIES/TARGET/fleet-atc into OUT, a new or empty directory. One of the binaries
has to run on this machine, to print the man pages and completions.

  --repository URL    The repository whose release will hold the files. Without it, the installer
                      and the formula use the files in OUT.
  --maintainer WHO    "Name <address>", for the Debian packages.
  --complete          Fail unless every file of a release can be made.
  --fast              Compress less.
END
}

fail() {
    echo "package.sh: $*" >&2
    exit 1
}

repository='' maintainer='The fleet-atc authors <nobody@fleet-atc.invalid>' is_complete=false level=9
while [[ ${1:-} == -* ]]; do
    case $1 in
    --repository) repository=${2:?needs a URL} && shift ;;
    --maintainer) maintainer=${2:?needs a name and an address} && shift ;;
    --complete) is_complete=true ;;
    --fast) level=1 ;;
    -h | --help) usage && exit ;;
    *) fail "$1 is not an option; --help lists them" ;;
    esac
    shift
done
(($# == 2)) || { usage >&2 && exit 1; }

# The address goes into shell, Ruby and TOML strings as it is.
plain_url='^(https?|file)://[A-Za-z0-9._:/%-]+$'
[[ -z $repository || $repository =~ $plain_url ]] || fail "$repository is not a plain URL"
repository=${repository%/}
[[ -d $1 ]] || fail "$1 is not a directory; run packaging/build.sh first"
[[ ! -e $2 || -z $(ls -A "$2") ]] || fail "$2 is not empty; remove it, or name another directory"

binaries=$(cd "$1" && pwd)
mkdir -p "$2"
out=$(cd "$2" && pwd)
cd "$(dirname "$0")/.."
version=$(packaging/version.sh)
summary=$(sed -n 's/^description = "\(.*\)"$/\1/p' Cargo.toml)
release=${repository:+$repository/releases/download/v$version}
# With one time for every file, the same binaries always give the same sums.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export SOURCE_DATE_EPOCH

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
files=$work/files
mkdir "$files"

leave_out() {
    ! $is_complete || fail "cannot make $1: $2"
    echo "Left out $1: $2" >&2
}

sha256() {
    if command -v sha256sum >/dev/null; then sha256sum "$@"; else shasum -a 256 "$@"; fi
}

name_of() {
    echo "fleet-atc-$version-$1"
}

write_manual() {
    local target share=$work/share program=$work/fleet-atc
    case $(uname -s) in
    Darwin) target=apple-darwin ;;
    *) target=unknown-linux-gnu ;;
    esac
    target=$(uname -m | sed s/arm64/aarch64/)-$target
    [[ -f $binaries/$target/fleet-atc ]] || fail "the man pages need a binary that runs here; build $target"
    install -m 755 "$binaries/$target/fleet-atc" "$program"
    run() { env -i HOME="$work/home" "$program" "$@"; }
    [[ $(run --version) == "fleet-atc $version" ]] ||
        fail "the binary for $target is not version $version; build it again"

    mkdir -p "$share"/{bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}
    run man "$share/man/man1" >/dev/null
    run completions bash >"$share/bash-completion/completions/fleet-atc"
    run completions zsh >"$share/zsh/site-functions/_fleet-atc"
    run completions fish >"$share/fish/vendor_completions.d/fleet-atc.fish"
}

write_archive() {
    local name options=(--uid 0 --gid 0 --no-xattrs)
    name=$(name_of "$1")
    mkdir "$work/$name"
    install -m 755 "$binaries/$1/fleet-atc" "$work/$name"
    install -m 644 LICENSE README.md CHANGELOG.md "$work/$name"
    cp -R "$work/share" "$work/$name"
    [[ $(tar --version) != *GNU* ]] || options=(--owner 0 --group 0 --sort name --mtime "@$SOURCE_DATE_EPOCH")
    COPYFILE_DISABLE=1 tar -cf - --numeric-owner "${options[@]}" -C "$work" "$name" |
        gzip -n "-$level" >"$files/$name.tar.gz"
}

# Takes a target, and Debian's name for its processor.
write_deb() {
    local root=$work/deb-$2
    local doc=$root/usr/share/doc/fleet-atc
    # Debian sorts 1.0.0~rc.1 before 1.0.0, and 1.0.0-rc.1 after it.
    local deb_version
    deb_version=$(tr - '~' <<<"$version")

    mkdir -p "$root"/{DEBIAN,usr/bin,usr/share/lintian/overrides} "$doc"
    install -m 755 "$binaries/$1/fleet-atc" "$root/usr/bin"
    cp -R "$work/share" "$root/usr"
    mv "$root"/usr/share/zsh/{site-functions,vendor-completions}
    install -m 644 LICENSE "$doc/copyright"
    install -m 644 README.md "$doc"
    install -m 644 CHANGELOG.md "$doc/NEWS"
    cat >"$doc/changelog" <<END
fleet-atc ($deb_version) unstable; urgency=medium

  * Release $version. NEWS.gz lists the changes.

 -- $maintainer  $(date -uR -d "@$SOURCE_DATE_EPOCH")
END
    gzip -9n "$doc"/{README.md,NEWS,changelog} "$root"/usr/share/man/man1/*
    # lintian takes a position-independent static binary for a library.
    printf 'fleet-atc: %s\n' statically-linked-binary shared-library-lacks-prerequisites \
        >"$root/usr/share/lintian/overrides/fleet-atc"

    (cd "$root" && find usr -type f | sort | xargs md5sum) >"$root/DEBIAN/md5sums"
    grep . >"$root/DEBIAN/control" <<END
Package: fleet-atc
Version: $deb_version
Architecture: $2
Maintainer: $maintainer
Installed-Size: $(du -sk --apparent-size "$root/usr" | cut -f 1)
Depends: ca-certificates
Recommends: tmux (>= 3.2), dbus-user-session
Section: devel
Priority: optional
${repository:+Homepage: $repository}
Description: $summary
 A daemon that finds the coding agents that you already run, continues them
 through API errors, waits out usage limits, stops what is over its budget or
 deadline, and tells you about whatever needs a person.
 .
 Installing this package starts nothing. Next, as the user who runs the agents,
 run "fleet-atc setup".
END
    # GitHub would rename a file with a tilde in its name.
    dpkg-deb --root-owner-group -Zgzip "-z$level" --build "$root" "$files/fleet-atc_${version}_$2.deb" >/dev/null
}

# Takes Homebrew's name for a system, and the end of that system's targets.
formula_downloads() {
    local pair archive blocks='' place=$release
    [[ -n $place ]] || place=file://$(sed 's/%/%25/g; s/ /%20/g; s/"/%22/g; s/#/%23/g; s/?/%3F/g; s/\\/%5C/g' <<<"$out")
    for pair in arm:aarch64 intel:x86_64; do
        archive=$(name_of "${pair#*:}-$2").tar.gz
        [[ -f $files/$archive ]] || continue
        blocks+="    on_${pair%:*} do
      url \"$place/$archive\"
      sha256 \"$(sha256 <"$files/$archive" | cut -d ' ' -f 1)\"
    end
"
    done
    [[ -z $blocks ]] || printf '\n  on_%s do\n%s  end\n' "$1" "$blocks"
}

write_formula() {
    echo 'class FleetAtc < Formula'
    echo "  desc \"$summary\""
    [[ -z $repository ]] || echo "  homepage \"$repository\""
    echo "  version \"$version\""
    echo '  license "MIT"'
    formula_downloads macos apple-darwin
    formula_downloads linux unknown-linux-gnu
    cat <<'END'

  def install
    bin.install "fleet-atc"
    man1.install Dir["share/man/man1/*.1"]
    bash_completion.install "share/bash-completion/completions/fleet-atc"
    zsh_completion.install "share/zsh/site-functions/_fleet-atc"
    fish_completion.install "share/fish/vendor_completions.d/fleet-atc.fish"
  end

  def caveats
    <<~EOS
      Next, run:
        fleet-atc setup

      After an upgrade, a running service keeps the old version until you run:
        fleet-atc service install
    EOS
  end

  test do
    assert_match version.to_s, shell_output("#{bin}/fleet-atc --version")
  end
end
END
}

# cargo-binstall finds a release through `repository`, which the checkout's manifest need not have.
write_binstall_manifest() {
    cat <<END
# For: cargo binstall --manifest-path Cargo.toml fleet-atc
[package]
name = "fleet-atc"
version = "$version"
repository = "$repository"

[[bin]]
name = "fleet-atc"
path = "src/main.rs"

END
    awk '/^\[/ { keep = /^\[package\.metadata\.binstall/ } keep' Cargo.toml
}

write_manual
for target in {x86_64,aarch64}-{unknown-linux-gnu,apple-darwin}; do
    if [[ ! -f $binaries/$target/fleet-atc ]]; then
        leave_out "the files for $target" "$binaries has no binary for it"
        continue
    fi
    write_archive "$target"
    case $target in
    x86_64-*-linux-*) architecture=amd64 ;;
    aarch64-*-linux-*) architecture=arm64 ;;
    *) continue ;;
    esac
    if command -v dpkg-deb >/dev/null; then
        write_deb "$target" "$architecture"
    else
        leave_out "the .deb for $architecture" "dpkg-deb is not installed"
    fi
done
write_formula >"$files/fleet-atc.rb"
sed "s|^release=''\$|release='$release'|" packaging/install.sh >"$files/install.sh"
chmod 755 "$files/install.sh"
if [[ -n $repository ]]; then
    write_binstall_manifest >"$files/Cargo.toml"
else
    leave_out "the manifest for cargo-binstall" "no --repository was given"
fi
(cd "$files" && sha256 -- *) >"$work/SHA256SUMS"

# OUT stays empty until here, so a run that failed can be repeated.
mv "$files"/* "$work/SHA256SUMS" "$out"
echo "Wrote fleet-atc $version into $out"
