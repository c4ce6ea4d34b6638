# Defines $root, $cache, give_up and environment. Its messages go to stderr.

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

# run_conda VERB PREFIX FILE MARK [FLAG...] acts on the file's packages after the line with MARK.
run_conda() {
  local conda packages
  conda=$(find_conda) || give_up "could not fetch micromamba; install micromamba, mamba or conda"
  mapfile -t packages < <(sed -n "/$4/,\$s/^  - //p" "$3")
  "$conda" "$1" --yes --quiet --prefix "$2" --override-channels --channel conda-forge \
    "${@:5}" "${packages[@]}" </dev/null
}

create_environment() (
  flock 9
  prefix=$1
  [[ -e $prefix/.complete ]] && exit
  echo "rankcheck: creating the environment in $prefix (once; a minute or two)"
  rm -rf "$prefix"
  run_conda create "$@" || give_up "could not create the environment"
  touch "$prefix/.complete"
) 9>"$1.lock" >&2

# environment NAME FILE [MARK [FLAG...]] prints the folder that holds the file's packages, or those
# after the line with MARK. It creates that folder on first use, and passes the FLAGs to conda.
environment() {
  local prefix
  prefix=$cache/$1-$(sha256sum <"$root/$2" | cut -c1-12)
  if [[ ! -e $prefix/.complete ]]; then
    mkdir -p "$cache"
    create_environment "$prefix" "$root/$2" "${3:-^dependencies:}" "${@:4}" || exit 3
  fi
  echo "$prefix"
}

# virtual_environment NAME PYTHON PIP_ARGUMENT... prints the folder of a venv that PYTHON made, with
# those packages. It creates that folder on first use, and passes any $VENV_FLAG to venv.
virtual_environment() {
  local venv=$cache/$1
  mkdir -p "$cache"
  (
    flock 9
    [[ -e $venv/.complete ]] && exit
    echo "rankcheck: installing ${*:3} in $venv (once; a few minutes)"
    "$2" -m venv --clear ${VENV_FLAG:-} "$venv" &&
      "$venv/bin/pip" install --quiet --no-compile "${@:3}" ||
      give_up "could not create $venv"
    touch "$venv/.complete"
  ) 9>"$venv.lock" >&2 || exit 3
  echo "$venv"
}
