# shellcheck shell=bash
# Runs checks one after another, each within a time limit, and sums them up. Times are percentages
# of the whole run's, so that one option stretches them all.

readonly skip_status=77
running='' passed=0 failed='' unproven='' unmeasured='' skipped=''

# begin FOLDER SECONDS REGEX. Figures of two runs must not mix: their devices may differ.
begin() {
  results=$1 all_seconds=$2 wanted_names=$3 began=$SECONDS
  [ -z "$(ls -A "$results" 2>/dev/null)" ] || die "$results is not empty; name a new folder"
  mkdir -p "$results/logs"
  scratch=$(mktemp -d "${TMPDIR:-/tmp}/check_gpu.XXXXXX")
  trap 'stop_check; rm -rf "$scratch"' EXIT
  trap 'exit 130' INT TERM HUP
}

# stage answers|speed PERCENT: what follows must end by then, which keeps time for later stages.
stage() {
  stage_kind=$1 stage_end=$((began + all_seconds * $2 / 100))
}

is_wanted() { [[ $1 =~ ${wanted_names:-.} ]]; }

# For a check to call, last.
skip() {
  echo "$1"
  exit "$skip_status"
}

# The whole process group, since a check may have started servers. It is not waited for: a process
# that is stuck in a driver may never end.
stop_check() {
  if [ -z "$running" ]; then return 0; fi # In a trap, a bare return has the script's status.
  disown "$running" 2>/dev/null || true
  kill -KILL -- "-$running" 2>/dev/null || true
  running=
}

# run_until TIME LOG COMMAND...: sets `status`, to "late" if the command had to be stopped.
run_until() {
  local end=$1 log=$2
  shift 2
  set -m
  ("$@") </dev/null >"$log" 2>&1 &
  running=$!
  set +m
  while kill -0 "$running" && [ "$SECONDS" -lt "$end" ]; do sleep 0.1; done 2>/dev/null
  status=0
  if kill -0 "$running" 2>/dev/null; then status=late; else wait "$running" || status=$?; fi
  stop_check
}

leave_out() {
  if [ "$stage_kind" = answers ]; then unproven+="  $1"$'\n'; else unmeasured+="  $1"$'\n'; fi
}

# check NAME PERCENT COMMAND...: runs the command in a subshell. Sets `outcome` to passed, failed,
# skipped or "left out".
check() {
  local name=$1 limit=$(((all_seconds * $2 + 99) / 100)) start=$SECONDS status end log
  shift 2
  outcome="left out"
  if ! is_wanted "$name"; then return; fi
  if [ "$start" -ge "$stage_end" ]; then
    leave_out "$name"
    return
  fi
  end=$((start + limit < stage_end ? start + limit : stage_end))
  log=$results/logs/${name//[^A-Za-z0-9.-]/_}.log
  printf '\n== %s\n' "$name"
  run_until "$end" "$log" "$@"
  cat "$log"
  case $status in
    0) outcome=passed passed=$((passed + 1)) ;;
    "$skip_status") outcome=skipped skipped+="  $name: $(tail -n 1 "$log")"$'\n' ;;
    late)
      if [ "$end" -lt $((start + limit)) ]; then
        leave_out "$name (stopped after $((SECONDS - start)) s)"
      else
        outcome=failed failed+="  $name: no end within $limit s"$'\n'
      fi
      ;;
    *) outcome=failed failed+="  $name: status $status"$'\n' ;;
  esac
  if [ "$outcome:$stage_kind" = failed:answers ]; then echo "$name" >>"$results/wrong.txt"; fi
  printf -- '-- %s, %d s\n' "$outcome" $((SECONDS - start))
}

# summarise DEVICE: its status is the run's.
summarise() {
  {
    printf '\n== Summary for %s\n%d passed in %d s. Logs and figures are in %s\n' \
      "$1" "$passed" $((SECONDS - began)) "$results"
    if [ -n "$skipped" ]; then printf 'Skipped:\n%s' "$skipped"; fi
    if [ -n "$unproven$unmeasured" ]; then
      printf 'Left out for lack of time; see --only and --seconds:\n%s' "$unproven$unmeasured"
    fi
    if [ -n "$failed" ]; then printf 'FAILED:\n%s' "$failed"; fi
  } | tee "$results/summary.txt"
  if [ -n "$failed" ]; then return 1; fi
  if [ -n "$unproven" ]; then return 3; fi
}

run_python() {
  PYTHONPATH=${root:?}:$root/packed/python${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1 \
    "${python:?}" "$@"
}

# need_python MODULE: skips the check unless it can be imported.
need_python() {
  local error
  have "$python" || skip "needs Python"
  error=$(run_python -c "import $1" 2>&1) || skip "needs more of Python: ${error##*$'\n'}"
}
