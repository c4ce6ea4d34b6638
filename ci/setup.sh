# Sourced by ./rankcheck and the scripts in ci/. Creates the environment on first use, and defines
# $prefix, $build, add_libraries, add_test_tools, use_tools and build_targets. Everything that it
# prints goes to stderr.

source "$(dirname "${BASH_SOURCE[0]}")/environments.sh"

if [[ -n ${RANKCHECK_PYTHON:-} ]]; then
  preset=installed
  RANKCHECK_PYTHON=$(command -v "$RANKCHECK_PYTHON") || give_up "RANKCHECK_PYTHON names no program"
  [[ $RANKCHECK_PYTHON == /* ]] || RANKCHECK_PYTHON=$PWD/$RANKCHECK_PYTHON
  prefix=$(environment installed environment.yml "With RANKCHECK_PYTHON") || exit
else
  preset=default
  prefix=$(environment default environment.yml "A first run") || exit
fi
build=$root/build/$preset

# add_packages NAME MARK adds to the pinned environment the packages after the line with MARK.
add_packages() (
  [[ $preset == default ]] || exit 0
  flock 9
  [[ -e $prefix/.has-$1 || -e $prefix/.has-test-tools ]] && exit
  echo "rankcheck: adding $1 to $prefix (once; about a minute)"
  run_conda install "$prefix" "$root/environment.yml" "$2" || give_up "could not install $1"
  touch "$prefix/.has-$1"
) 9>"$prefix.lock" >&2

add_libraries() { add_packages libraries "Once a command"; }
add_test_tools() { add_packages test-tools "^dependencies:"; }

use_tools() {
  export PATH=$prefix/bin:$PATH CMAKE_PREFIX_PATH=$prefix${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}
  export CCACHE_DIR=$cache/ccache CCACHE_BASEDIR=$root
  export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
}

# Passes on a line for each tenth of a long build.
show_progress() {
  local line shown=0
  while read -r line; do
    [[ $line =~ ^\[([0-9]+)/([0-9]{2,})\] ]] || continue
    ((BASH_REMATCH[1] * 10 / BASH_REMATCH[2] > shown)) || continue
    shown=$((BASH_REMATCH[1] * 10 / BASH_REMATCH[2]))
    echo "rankcheck: built ${BASH_REMATCH[1]} of ${BASH_REMATCH[2]} files"
  done
}

# Builds the named targets, or the program. Silent when they are up to date.
build_targets() (
  set -o pipefail
  flock 9
  use_tools
  log=$build.log
  if [[ $(cat "$build/.prefix" 2>/dev/null) != "$prefix${RANKCHECK_PYTHON:-}" ]]; then
    echo "rankcheck: building in $build (once; a few minutes)"
    rm -rf "$build"
    cmake -S "$root" --preset "$preset" >"$log" 2>&1 || { cat "$log"; give_up "CMake failed"; }
    echo "$prefix${RANKCHECK_PYTHON:-}" >"$build/.prefix"
  fi
  cmake --build "$build" --parallel "$(nproc)" --target "${@:-all}" 2>&1 |
    tee "$log" | show_progress ||
    { tail -n 60 "$log"; give_up "the build failed; all of its output is in $log"; }
) 9>"$build.lock" >&2

mkdir -p "$root/build"
