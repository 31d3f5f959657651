# shellcheck shell=bash
# The measurements. Each leaves a file in speed/MODEL/, from which bench.gpu.table makes the table.

# One of each design comes first, in case the time runs out.
readonly variants='E2B 12B 26B-A4B E4B 31B'
readonly peer_batches=512,1024,2048
readonly small_gpu_gibibytes=7 # What a card of 8 GB has left for a model.

is_variant() { [[ " $variants " = *" $1 "* ]]; }

# Its weights at Q4_0, and the cache and scratch of a long prompt.
gibibytes_for() {
  case $1 in
    E2B) echo 3 ;;
    E4B) echo 5 ;;
    12B) echo 9 ;;
    26B-A4B) echo 16 ;;
    31B) echo 20 ;;
    *) echo 0 ;;
  esac
}

# has_room VARIANT [GIBIBYTES_ON_THE_GPU]. The host makes up a variant's weights before they go to
# the GPU, so it needs the room too.
has_room() {
  local needed=$(($(gibibytes_for "$1") << 30)) on_gpu on_host
  local needed_on_gpu=$((${2:-$(gibibytes_for "$1")} << 30))
  on_gpu=$(device_field "$(saved_description)" free_bytes)
  on_host=$(saved_description | sed -nE 's/.*"budget_bytes":([0-9]+),"devices".*/\1/p')
  [ "${on_gpu:-$needed}" -ge "$needed_on_gpu" ] && [ "${on_host:-$needed}" -ge "$needed" ]
}

skip_for_room() { skip "needs $(gibibytes_for "$model") GiB free on the GPU, and on the host"; }

# choose MODEL: the subject of the next measurements. `file` stays empty while a variant has none.
choose() {
  model=$1 name=$(basename -- "$1") file=
  figures=${results:?}/speed/$name
  mkdir -p "$figures"
  if [ "$model" = sample ]; then
    file=${root:?}/sample/model
  elif ! is_variant "$model"; then
    file=$(absolute "$model")
  fi
}

write_variant() {
  need_python bench.synthetic.gguf_file
  run_python -m bench.synthetic "$model" Q4_0 "$1"
}

need_file() { [ -n "$file" ] || skip "needs the model as a file, which was not written"; }

need_gguf() {
  need_file
  [[ $file = *.gguf ]] || skip "llama.cpp needs a GGUF file"
}

# need_own_model WHAT: of a user's model, nothing is known but its path.
need_own_model() {
  is_variant "$model" || [ "$model" = sample ] ||
    skip "needs $1, which only the variants and the sample are known to have"
}

# bench RUN OPTION...: saves RUN.json, unless the run fails, or part of it was the CPU's unasked.
bench() {
  local run=$1 source=(--synthetic "$model") status=0
  shift
  if [ -n "$file" ]; then source=(-m "$file"); fi
  "${culet:?}" bench "${source[@]}" --device "${device:?}" --json "$@" \
    >"${scratch:?}/run.json" 2>"$scratch/notices" || status=$?
  cat "$scratch/notices"
  if [ "$status" != 0 ]; then return "$status"; fi
  if [[ " $* " != *" --gpu-memory "* ]] && grep -q 'the model is split' "$scratch/notices"; then
    skip "does not fit on the GPU"
  fi
  mv "$scratch/run.json" "$figures/$run.json"
  grep -oE '"((prefill|decode)_tps|ttft_ms)":[0-9.e+-]*' "$figures/$run.json" | grep -v ':0\.0$'
}

time_decode() { bench "$@" --prompt 0 --decode "$output"; }

time_both() { bench "$@" --prompt "$short" --decode "$output"; }

time_long_prompt() {
  bench long-prompt --prompt "$long" --context $((long + 1)) --decode 0 --repeat 2
}

time_steps() { CULET_CUDA_PROFILE=steps time_decode "$@" --profile; }

time_without_overlap() { CULET_GPU_OVERLAP=0 time_decode no-overlap; }

# A step that checks three drafts has four rows.
time_four_rows() {
  local drafter=synthetic
  need_own_model "a drafter"
  if [ "$model" = sample ]; then drafter=$root/sample/drafter; fi
  CULET_DRAFT_ADAPT=0 time_steps four-rows --draft "$drafter" --draft-width 3
}

time_media() {
  need_own_model "a vision encoder"
  bench media --prompt 0 --decode 0 --images 1 --frames "$frames"
}

# Without and with, one after the other.
time_adapter() {
  local adapter=(--synthetic-lora 16)
  need_own_model "an adapter"
  if [ "$model" = sample ]; then adapter=(--lora "$root/sample/adapter"); fi
  time_both no-adapter && time_both adapter "${adapter[@]}"
}

time_depth() { time_both depth --depth "$depth" --context $((depth + short + output + 2)); }

# time_llama_bench RUN OPTION...: beside that run of Culet's.
time_llama_bench() {
  local run=$1
  shift
  need_gguf
  "${llama_bench:?}" -m "$file" -ngl 999 -fa 1 -n "$output" -r 3 -o json "$@" >"$scratch/run.json"
  mv "$scratch/run.json" "$figures/llama-bench-$run.json"
}

# time_clients [UBATCH]: with one, llama-server takes its turn too.
time_clients() {
  local peer=()
  need_file
  need_python bench.serving
  if [ $# -gt 0 ]; then
    need_gguf
    peer=(--peer "$(printf %q "$llama_server") -ngl 999 -ub $1")
  fi
  run_python -m bench.serving "$file" --rows clients --clients "$clients" --prompt "$short" \
    --output "$output" --culet "$culet" --culet-flags "--device $device" \
    --json "$figures/clients${1+-$1}.json" ${peer[@]+"${peer[@]}"}
}

# time_embeddings [UBATCH]: with one, llama-embedding takes its turn too. Only that has the GPU.
time_embeddings() {
  local peer=()
  need_python bench.embeddings
  if [ $# -gt 0 ]; then
    peer=(--peer "$llama_embedding" --peer-flags "-ngl 999 -fa on -c $1 -b $1 -ub $1")
  fi
  run_python -m bench.embeddings "$file" --passages "$passages" --rounds 2 --culet "$culet" \
    --json "$figures/embeddings${1+-$1}.json" ${peer[@]+"${peer[@]}"}
}

time_copies() {
  local found
  found=$(device_field "$(saved_description)" name)
  [[ $found = cuda:* ]] || skip "needs a CUDA device"
  need_python bench.gpu.bandwidth
  run_python -m bench.gpu.bandwidth "${found#cuda:}" "$copy_mebibytes" "$results/bandwidth.json"
}

# A file costs time and disk, so it is written only for a peer or a server, and kept only for them.
write_file() {
  written=$scratch/$name.gguf
  if [ -n "$file" ]; then return; fi
  check "$name: write" 20 write_variant "$written"
  if [ "${outcome:?}" = passed ]; then file=$written; fi
}

# check_peer NAME RUN OPTION...
check_peer() {
  if [ -n "$llama_bench" ]; then check "$name: $1" 25 time_llama_bench "${@:2}"; fi
}

# The 26B-A4B as on a common card. llama.cpp counts at the better of two: with all experts on the
# host, and with those of as many layers as Culet has there.
measure_small_gpu() {
  local layers=''
  check "$name: small GPU" 25 time_both small-gpu --gpu-memory "${small_gpu_gibibytes}G" \
    --context "$long"
  if [ "$outcome" = passed ]; then
    layers=$(sed -nE 's/.*model is split.*the experts of ([0-9]+).*/,\1/p' "$scratch/notices")
  fi
  check_peer "small GPU, llama-bench" small-gpu -ncmoe "999$layers" -ub 512 -p "$short"
}

measure_against_peers() {
  local serves=$1 written='' batch
  if [ -n "$llama_bench$serves" ]; then write_file; fi
  check "$name: speed" 20 time_both speed
  check "$name: kernels" 20 bench kernels --prompt "$short" --decode 16 --repeat 1 --profile
  check "$name: long prompt" 20 time_long_prompt
  check_peer llama-bench speed -ub "$peer_batches" -p "$short,$long"
  if [ "$model" = 12B ] || [ "$model" = sample ]; then
    check "$name: depth" 25 time_depth
    check_peer "depth, llama-bench" depth -d "$depth" -ub 512 -p "$short"
  fi
  if [ "$model" = 26B-A4B ]; then measure_small_gpu; fi
  if [ -n "$serves" ]; then
    measure_steps
    if [ -z "${llama_server?}" ]; then check "$name: clients" 20 time_clients; fi
    for batch in ${llama_server:+512 2048}; do
      check "$name: clients, -ub $batch" 20 time_clients "$batch"
    done
  fi
  rm -f "$written"
}

# Culet against itself. A variant is made up in memory for all of these, since only then does it
# come with a drafter, and a file's formats differ a little.
measure_steps() {
  if is_variant "$model"; then local file=; fi
  check "$name: one row" 20 time_decode one-row
  check "$name: steps" 20 time_steps steps
  check "$name: four rows" 20 time_four_rows
  check "$name: eight sequences" 20 time_decode eight-sequences --batch 8
  check "$name: no overlap" 20 time_without_overlap
  check "$name: media" 20 time_media
  check "$name: adapter" 20 time_adapter
}

# For a model that does not fit whole.
measure_what_fits() {
  local written=''
  check "$name: all" 1 skip_for_room
  if [ "$model" != 26B-A4B ] || ! has_room "$model" "$small_gpu_gibibytes"; then return; fi
  echo "$name" >>"$results/models.txt"
  if [ -n "$llama_bench" ]; then write_file; fi
  measure_small_gpu
  rm -f "$written"
}

measure_embeddings() {
  local batch
  choose "$1"
  echo "$name" >>"$results/models.txt"
  if [ -z "${llama_embedding?}" ]; then check "$name: embeddings" 20 time_embeddings; fi
  for batch in ${llama_embedding:+512 2048}; do
    check "$name: embeddings, -ub $batch" 20 time_embeddings "$batch"
  done
}

# The first model gets every measurement. The others get those against a peer, and then the rest.
measure_models() {
  local subjects=("$@") others=() subject serves=yes
  if [ $# = 0 ]; then read -ra subjects <<<"$variants"; fi
  short=512 long=8192 depth=32768 output=128 clients=64 frames=20 passages=1000 copy_mebibytes=1024
  if [ -n "${small?}" ]; then
    short=16 long=48 depth=70 output=8 clients=3 frames=2 passages=8 copy_mebibytes=1
    : >"$results/small" # For the table.
  fi
  unset CULET_GPU_OVERLAP CULET_CUDA_PROFILE
  export CULET_CACHE=off # A packed copy of a file that is about to be removed is of no use.
  check "bandwidth" 5 time_copies
  if [ -n "${embedding_model?}" ]; then measure_embeddings "$embedding_model"; fi
  for subject in "${subjects[@]}"; do
    choose "$subject"
    if ! has_room "$subject"; then
      measure_what_fits
      continue
    fi
    echo "$name" >>"$results/models.txt"
    measure_against_peers "$serves"
    if [ -z "$serves" ]; then others+=("$subject"); fi
    serves=
  done
  for subject in ${others[@]+"${others[@]}"}; do
    choose "$subject"
    measure_steps
  done
}

make_table() {
  need_python bench.gpu.table
  run_python -m bench.gpu.table "$results"
}

print_table() { wanted_names='' check "table" 2 make_table; }
