# shellcheck shell=bash
# The archive for a Linux that has NVIDIA's driver and nothing else. It has the checkout's layout,
# with the programs in bin/ and lib/, and in packed/ what a bare machine could not make.

readonly most_archive_bytes=30000000

# They run on their own C library and its loader, since the machine's may be older. A driver asks
# for parts of that library which Culet does not, and all parts must be of one version.
pack_programs() {
  local program library libc='' loader=''
  mkdir "$1/bin" "$1/lib"
  for program in culet backend_cuda_test libculet-cuda-emulator.so; do
    [ -f "${programs:?}/$program" ] || die "$programs has no $program; is there a clang for CUDA?"
    strip -o "$1/lib/$program" "$programs/$program"
    ldd "$programs/$program" >"$scratch/libraries"
    if grep 'not found' "$scratch/libraries"; then die "$program lacks libraries"; fi
    while read -r library; do
      cp -fL "$library" "$1/lib/"
      case ${library##*/} in libc.so.*) libc=${library%/*} ;; ld-*) loader=${library##*/} ;; esac
    done < <(grep -o '/[^ ]*' "$scratch/libraries")
  done
  cp -fL "$libc"/{libdl.so.2,libpthread.so.0,librt.so.1,libutil.so.1} "$1/lib/"
  for program in culet backend_cuda_test; do
    cat >"$1/bin/$program" <<END
#!/bin/sh
lib=\$(dirname -- "\$0")/../lib
exec "\$lib/$loader" --library-path "\$lib\${LD_LIBRARY_PATH:+:\$LD_LIBRARY_PATH}" \\
  "\$lib/$program" "\$@"
END
    chmod +x "$1/bin/$program"
  done
}

tiff_url() { printf '"data:image/tiff;base64,%s"' "$(base64 -w 0 "$1")"; }

# media_request KIND PART
media_request() {
  printf '{"messages": [{"role": "user", "content": [%s, %s]}]}\n' \
    "$2" "{\"type\": \"text\", \"text\": \"Describe this $1.\"}"
}

# TIFF is lossless, and read without FFmpeg, which is too large to take along.
pack_media() {
  local as_tiff=(-v error -pix_fmt rgb24 -compression_algo deflate) frame frames=''
  ffmpeg -nostdin -i "${root:?}/sample/picture.png" "${as_tiff[@]}" "$scratch/picture.tiff"
  media_request image "{\"type\": \"image\", \"url\": $(tiff_url "$scratch/picture.tiff")}" \
    >"$1/image.json"
  ffmpeg -nostdin -i "$root/sample/clip.mp4" -vf fps=2:round=up "${as_tiff[@]}" \
    "$scratch/frame%03d.tiff"
  for frame in "$scratch"/frame*.tiff; do frames+=,$(tiff_url "$frame"); done
  media_request video "{\"type\": \"video\", \"fps\": 2, \"video\": [${frames#,}]}" >"$1/video.json"
}

pack_sources() {
  (cd "$root" && cp -R --parents LICENSE NOTICE docs/checking-a-gpu.md sample bench \
    scripts/{check_gpu,packages.sh,setup.sh,gpu} tools/__init__.py tools/fixtures \
    tools/reference/prose.txt tests/data/google "$1")
  # It imports mlx for the catalogue of fixtures, which a synthetic GGUF file does not need.
  : >"$1/tools/fixtures/__init__.py"
}

# What bench.synthetic imports, but for NumPy, which is too large and is tied to a Python's version.
pack_python() {
  local packages
  packages=$(run_python -c 'import gguf, pathlib; print(pathlib.Path(gguf.__file__).parents[1])')
  mkdir "$1"
  cp -R "$packages"/{gguf,gguf-*.dist-info,yaml,[Pp]y[Yy][Aa][Mm][Ll]-*.dist-info} "$1"
  rm -f "$1"/yaml/*.so
}

pack() {
  local archive=$1 top bytes
  [ "$(uname -s)" = Linux ] || die "an archive is packed on Linux, for Linux"
  [ ! -d "$root/packed" ] || die "this is an archive already; pack one in a checkout"
  run_python -c 'import scripts.gpu.references' ||
    die "packing needs the tests' Python packages, which ./test installs"
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  top=$scratch/culet-check
  mkdir -p "$top/packed"
  pack_programs "$top"
  pack_sources "$top"
  pack_media "$top/packed"
  pack_python "$top/packed/python"
  run_python -m scripts.gpu.references "$top/packed/references"
  tar -C "$scratch" --exclude __pycache__ --owner 0 --group 0 -caf "$scratch/${archive##*/}" \
    culet-check
  bytes=$(wc -c <"$scratch/${archive##*/}")
  [ "$bytes" -lt "$most_archive_bytes" ] ||
    die "the archive has $bytes bytes, and the limit is $most_archive_bytes; try .tar.xz"
  mv "$scratch/${archive##*/}" "$archive"
  say "$archive has $bytes bytes. Unpack it, and run culet-check/scripts/check_gpu cuda"
}
