# The environment of ./rankcheck and ci/test. Keep clang and its tools on one major version.
name: rankcheck
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytorch=2.13=cpu_mkl*
  # Toolchain
  - clangxx=22
  - clang-tools=22
  - lld=22
  - cmake=4
  - ninja=1
  - ccache=4
  # Libraries
  - cli11=2
  - fmt=12
  - gtest=1.17
  - indicators=2.3
  - nlohmann_json=3.12
  - pybind11=3
  - rapidcheck=2023.4.13
  # Tests and linters
  - mypy=1.20
  - pytest=9
  - ruff=0.16
  # Libraries that the examples check
  - open-clip-torch=3.3.0
  - transformers=5
