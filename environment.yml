# The environment of ./rankcheck and ci/test. Keep clang and its tools on one major version.
name: rankcheck
channels:
  - conda-forge
dependencies:
  # Linters, and what only the tests need
  - clang-tools=22
  - mypy=1.20
  - pytest-xdist=3
  - ruff=0.16
  - scikit-build-core=1
  # Once a command needs a library, the packages from here on are installed.
  - open-clip-torch=3.3.0
  - pytest=9
  - transformers=5
  # A first run installs the packages from here on.
  - python=3.12
  - pip
  - numpy
  - pytorch=2.13=cpu_mkl*
  - clangxx=22
  - compiler-rt=22
  - lld=22
  - gtest=1.17
  # Gives the sites of C++ subjects a file and a line
  - cpptrace=1
  # With RANKCHECK_PYTHON, only the packages from here on are installed.
  - ccache=4
  - cmake=4
  - ninja=1
  - openmpi=5
  # A build by pip fetches the packages from here on.
  - cli11=2
  - compiler-rt22_linux-64
  - fmt=12
  - indicators=2.3
  - inja=3.5
  - nlohmann_json=3.12
  - pugixml=1.15
  - rapidcheck=2023.4.13
  - tomlplusplus=3.3
