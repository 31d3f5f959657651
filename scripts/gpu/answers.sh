# shellcheck shell=bash
# The checks of a GPU's answers. They need no Python, other than to write the references.

describe_device() { "${culet:?}" info -m sample --device "${device:?}" --json; }

# device_field DESCRIPTION NAME: of the device that was chosen, since the others are listed too.
device_field() {
  sed -nE 's/.*"gpu":\{"device":\{[^}]*"'"$2"'":("([^"]*)"|([^,}]*)).*/\2\3/p' <<<"$1"
}

test_program_for() {
  case $(device_field "$1" library) in
    "Culet's kernels"*) echo backend_cuda_test ;;
    *) echo backend_ggml_test ;;
  esac
}

saved_description() { cat "${results:?}/device.json" 2>/dev/null || true; }

save_description() {
  describe_device >"$results/device.json"
  "$culet" info --device "$device"
}

# answer CASE OPTION...: the reply must be that of this case in the sample's expected.json.
answer() {
  local expected reply
  expected=$(sed -n '/^  "'"$1"'": {/,/"answer"/s/^ *"answer": "\(.*\)",$/\1/p' \
    "${root:?}/sample/expected.json")
  shift
  reply=$("$culet" generate -m sample --device "$device" --temperature 0 -n 100 "$@")
  echo "$reply"
  [ -n "$expected" ] && [ "$reply" = "$expected" ] && return
  echo "expected: $expected"
  return 1
}

# describe CASE FILE. An archive has its media as requests that need no FFmpeg.
describe() {
  if [ -d "$root/packed" ]; then
    answer "$1" --request "$root/packed/$1.json"
  else
    answer "$1" "--$1" "$root/sample/$2" -p "Describe this $1."
  fi
}

verify() { "$culet" verify --device "$device" "$@"; }

# The gates of `verify` leave room for rounding. In float32 on both sides, far less is needed.
verify_reference() {
  verify -m "${1%.json}.gguf" --reference "$1" --precision exact --json >"${scratch:?}/verdict" ||
    return
  grep -oE '"largest_difference":[^,]*,"gates"' "$scratch/verdict" |
    awk -F '[:,]' -v name="${1##*/}" -v bound=2e-3 '
      $2 + 0 > largest { largest = $2 + 0 }
      END {
        printf "%s: log-probabilities differ by %.2g; the bound is %g\n", name, largest, bound
        exit largest > bound + 0
      }'
}

verify_references() {
  local folder=$root/packed/references record status=0
  if [ ! -d "$folder" ]; then
    need_python scripts.gpu.references
    folder=$scratch/references
    run_python -m scripts.gpu.references "$folder"
  fi
  for record in "$folder"/*.json; do verify_reference "$record" || status=1; done
  return "$status"
}

# The first checks that run a kernel have the longest limits: the driver compiles it then.
check_sample() {
  wanted_names='' check "device" 5 save_description
  check "sample: question" 15 answer off_topic -p "Why is the sky blue?"
  check "sample: verify" 8 verify -m sample
  check "sample: picture" 8 describe image picture.png
  check "sample: clip" 8 describe video clip.mp4
  check "sample: long prompt" 8 answer recall -f "$root/sample/long-prompt.txt"
  check "sample: verify, exact" 8 verify -m sample --precision exact
  check "references" 15 verify_references
}

# list_tests PROGRAM: a line for each suite, with its name and a filter for its tests.
list_tests() {
  local line suite='' filter=''
  "$1" --gtest_list_tests >"$scratch/listing"
  while IFS= read -r line; do
    line=${line%%  #*}
    case $line in
      "  "*) filter+=:$suite${line#  } ;;
      *.)
        if [ -n "$filter" ]; then echo "${suite%.} ${filter#:}"; fi
        suite=$line filter=''
        ;;
    esac
  done <"$scratch/listing" >"$scratch/suites"
  if [ -z "$filter" ]; then die "$1 lists no tests"; fi
  echo "${suite%.} ${filter#:}" >>"$scratch/suites"
}

# run_tests FILTER COMMAND...
run_tests() {
  CULET_TEST_DEVICE=$device "${@:2}" --gtest_brief=1 "--gtest_filter=$1" | tee "$scratch/tests"
  if grep -q '^\[  PASSED  \] 0 tests' "$scratch/tests"; then skip "none is for this device"; fi
}

# A process for each suite: after a kernel's fault, the driver fails every call of that process.
check_back_end() {
  test_program=${programs:?}/$(test_program_for "$(saved_description)")
  wanted_names='' check "list of tests" 3 list_tests "$test_program"
  if [ "${outcome:?}" != passed ]; then : >"$scratch/suites"; fi
  check_suites tests 15
}

# check_suites NAME PERCENT [COMMAND...]: the command runs the program.
check_suites() {
  local suite filter
  while read -r suite filter; do
    check "$1: $suite" "$2" run_tests "$filter" "${@:3}" "$test_program"
  done <"$scratch/suites"
}

# Some tests make the driver refuse a call, as for lack of memory, so those are no findings. A
# suite has no time limit but the run's, since being slow here is no fault.
check_under_sanitizer() {
  local tool
  for tool in memcheck racecheck; do
    check_suites "$tool" 100 "${sanitizer:?}" --tool "$tool" --error-exitcode 1 \
      --report-api-errors no --target-processes all
  done
}

# Most of the time is the CPU's, which computes what the GPU is compared with.
check_models() {
  local model
  for model in "$@"; do check "$model: verify" 30 verify -m "$model"; done
  for model in "$@"; do check "$model: verify, exact" 30 verify -m "$model" --precision exact; done
}
