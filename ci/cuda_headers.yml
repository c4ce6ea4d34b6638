# The headers that PyTorch's NCCL backend includes. ci/nccl-check leaves out what they depend on.
name: rankcheck-cuda-headers
channels:
  - conda-forge
dependencies:
  - cuda-cccl_linux-64=13.0
  - cuda-crt-dev_linux-64=13.0
  - cuda-cudart-dev_linux-64=13.0
  - libcublas-dev=13
  - libcusolver-dev=12
  - libcusparse-dev=12
  - nccl=2
