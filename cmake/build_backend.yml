# The build backend that an sdist carries, with all that it imports on the oldest supported Python.
name: rankcheck-build-backend
channels:
  - conda-forge
dependencies:
  - python=3.10
  # An sdist carries the packages from here on.
  - exceptiongroup
  - packaging
  - pathspec
  - scikit-build-core=1.1
  - tomli
  - typing_extensions
