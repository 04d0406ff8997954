# Builds CPython on musl, in place, with only the modules that the tests use: SOURCE_URL FOLDER
set -euo pipefail
mkdir -p "$2" && cd "$2"
curl --silent --show-error --fail "$1" | tar xz --strip-components=1
cat > Modules/Setup.local <<END
*static*
_multiprocessing _multiprocessing/multiprocessing.c _multiprocessing/semaphore.c
$(for name in _contextvars _posixsubprocess _random _socket _struct array fcntl math mmap select; do
    grep -m1 "^#$name " Modules/Setup | cut -c2-
done)
binascii binascii.c
_sha512 sha512module.c
END
# musl-gcc reports glibc's multiarch name, which configure would refuse.
sed -i 's/MULTIARCH=\$(\$CC --print-multiarch.*)/MULTIARCH=/' configure
CC=musl-gcc OPT=-O0 ./configure --quiet --without-ensurepip --without-pkg-config --disable-ipv6
make --silent -j "$(nproc)" python pybuilddir.txt
