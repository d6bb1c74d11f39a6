#!/bin/sh
# Builds static binaries, Debian packages and their checksums into dist/.
# VERSION sets the release version, and PLATFORMS selects the OS/architecture pairs to build.
set -eu
umask 022
cd "$(dirname "$0")/.."

SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}
export SOURCE_DATE_EPOCH
version=${VERSION:-$(git describe --tags --match 'v[0-9]*' 2>/dev/null || echo "0.0.0+git$SOURCE_DATE_EPOCH.$(git rev-parse --short HEAD)")}
version=${version#v}
case $version in
[!0-9]* | *[!0-9A-Za-z.+~-]*) echo "VERSION must start with a digit and hold only letters, digits and . + ~ -" >&2; exit 2 ;;
esac

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
rm -rf dist
mkdir dist

# package BINARY ARCHITECTURE
package() {
	root=$work/$2
	mkdir -p "$root/DEBIAN" "$root/usr/bin" "$root/usr/lib/walclock" "$root/usr/lib/systemd/system" "$root/etc/walclock" "$root/usr/share/doc/walclock"
	install -m 755 "$1" "$root/usr/bin/walclock"
	install -m 755 packaging/deb/start "$root/usr/lib/walclock/"
	install -m 644 packaging/deb/walclock.service "$root/usr/lib/systemd/system/"
	install -m 644 packaging/deb/worker.properties "$root/etc/walclock/"
	cp -R README.md CONTRIBUTING.md CHANGELOG.md docs examples "$root/usr/share/doc/walclock/"
	chmod -R u=rwX,go=rX "$root/usr/share/doc/walclock"
	install -m 755 packaging/deb/postinst packaging/deb/prerm packaging/deb/postrm "$root/DEBIAN/"
	echo /etc/walclock/worker.properties >"$root/DEBIAN/conffiles"
	sed "s/@VERSION@/$version/; s/@ARCHITECTURE@/$2/; s/@SIZE@/$(du -sk "$root" | cut -f1)/" packaging/deb/control >"$root/DEBIAN/control"
	dpkg-deb --root-owner-group -Zgzip --build "$root" "dist/walclock_${version}_$2.deb" >/dev/null
}

for platform in ${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}; do
	os=${platform%/*} arch=${platform#*/}
	binary=dist/walclock_${version}_${os}_$arch
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -ldflags "-s -w -X main.version=$version" -o "$binary" ./cmd/walclock
	if [ "$os" = linux ]; then
		package "$binary" "$arch"
	fi
done

cd dist
if command -v sha256sum >/dev/null; then sha256sum walclock_*; else shasum -a 256 walclock_*; fi >SHA256SUMS
cat SHA256SUMS
