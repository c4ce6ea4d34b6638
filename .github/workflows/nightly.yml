name: Nightly
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
permissions:
  contents: read
concurrency: nightly
jobs:
  night:
    runs-on: ubuntu-latest
    timeout-minutes: 300
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache/restore@v4
        with:
          path: ~/.cache/rankcheck
          key: tools-${{ hashFiles('environment.yml') }}-${{ github.sha }}
          restore-keys: tools-${{ hashFiles('environment.yml') }}-
      # A cache never changes, so each night saves under a new key and restores the newest.
      - uses: actions/cache/restore@v4
        with:
          path: build/nightly/corpus
          key: corpus-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: corpus-
      - run: ci/nightly
      - if: always()
        uses: actions/cache/save@v4
        with:
          path: build/nightly/corpus
          key: corpus-${{ github.run_id }}-${{ github.run_attempt }}
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: night
          path: |
            build/nightly
            build/asan/crash-*
