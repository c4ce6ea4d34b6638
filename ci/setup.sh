# Sourced by ./rankcheck and the scripts in ci/. Creates the environment on first use, and defines
# $root, $cache, $build and build_targets. Everything that it prints goes to stderr.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${RANKCHECK_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rankcheck}

# 3 is the exit status for a fault of the harness.
give_up() {
  echo "rankcheck: $*" >&2
  exit 3
}

find_conda() {
  local program
  for program in micromamba mamba conda "$cache/micromamba"; do
    command -v "$program" && return
  done
  echo "rankcheck: fetching micromamba" >&2
  curl --fail --silent --show-error --location --output "$cache/micromamba.part" \
    https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-linux-64 ||
    return
  chmod +x "$cache/micromamba.part"
  mv "$cache/micromamba.part" "$cache/micromamba"
  echo "$cache/micromamba"
}

create_environment() (
  flock 9
  [[ -e $prefix/.complete ]] && exit
  conda=$(find_conda) || give_up "could not fetch micromamba; install micromamba, mamba or conda"
  echo "rankcheck: creating the environment in $prefix (once; a few minutes)"
  rm -rf "$prefix"
  mapfile -t packages < <(sed -n "/$first_package/,\$s/^  - //p" "$root/environment.yml")
  "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
    "${packages[@]}" </dev/null || give_up "could not create the environment"
  touch "$prefix/.complete"
) 9>"$prefix.lock" >&2

if [[ -n ${RANKCHECK_PYTHON:-} ]]; then
  preset=installed
  RANKCHECK_PYTHON=$(command -v "$RANKCHECK_PYTHON") || give_up "RANKCHECK_PYTHON names no program"
  [[ $RANKCHECK_PYTHON == /* ]] || RANKCHECK_PYTHON=$PWD/$RANKCHECK_PYTHON
  first_package="With RANKCHECK_PYTHON"
else
  preset=default
  first_package="^dependencies:"
fi
prefix=$cache/$preset-$(sha256sum <"$root/environment.yml" | cut -c1-12)
if [[ ! -e $prefix/.complete ]]; then
  mkdir -p "$cache"
  create_environment || exit 3
fi
build=$root/build/$preset

# Builds the named targets, or the program. Silent when they are up to date.
build_targets() (
  flock 9
  export PATH=$prefix/bin:$PATH CMAKE_PREFIX_PATH=$prefix${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}
  export CCACHE_DIR=$cache/ccache CCACHE_BASEDIR=$root
  export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
  log=$build.log
  if [[ $(cat "$build/.prefix" 2>/dev/null) != "$prefix${RANKCHECK_PYTHON:-}" ]]; then
    echo "rankcheck: building in $build (once; a few minutes)"
    rm -rf "$build"
    cmake -S "$root" --preset "$preset" >"$log" 2>&1 || { cat "$log"; give_up "CMake failed"; }
    echo "$prefix${RANKCHECK_PYTHON:-}" >"$build/.prefix"
  fi
  cmake --build "$build" --parallel "$(nproc)" --target "${@:-all}" >"$log" 2>&1 ||
    { tail -n 60 "$log"; give_up "the build failed; all of its output is in $log"; }
) 9>"$build.lock" >&2

mkdir -p "$root/build"
