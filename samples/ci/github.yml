# .github/workflows/gpu-coverage.yml. Set the repository variable ARCHSPLIT_SOURCE to what pip should install.
name: GPU coverage
on: [push, pull_request]
jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: Build
        run: make install DESTDIR="$PWD/stage"
      - name: Install archsplit
        env:
          SOURCE: ${{ vars.ARCHSPLIT_SOURCE }}
        run: pipx install "$SOURCE"
      - name: Check
        run: archsplit check stage --gpu gfx900,gfx1030 --markdown "$GITHUB_STEP_SUMMARY"
