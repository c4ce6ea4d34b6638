name: Pull request
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: ~/.cache/rankcheck
          key: tools-${{ hashFiles('environment.yml') }}-${{ github.sha }}
          restore-keys: tools-${{ hashFiles('environment.yml') }}-
      - run: .ci/run
      - run: ./rankcheck check --github
