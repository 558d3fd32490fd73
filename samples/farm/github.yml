# .github/workflows/pieces.yml, with this directory's scripts in farm/. The runners need the project's compiler.
# Set the repository variable ARCHSPLIT_SOURCE to what pip should install.
name: Build in pieces
on: [push]
env:
  GPUS: gfx900;gfx1030
  # Remove this if a GPU source goes straight into a shared library or a program.
  SKIP_OTHERS: "1"
  SOURCE: ${{ vars.ARCHSPLIT_SOURCE }}
jobs:
  build:
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        gpu: [gfx900, gfx1030]
        shard: [1, 2]
    env:
      GPU: ${{ matrix.gpu }}
      SHARD: ${{ matrix.shard }}
    steps:
      - uses: actions/checkout@v4
      - run: pipx install "$SOURCE"
      - run: farm/build-piece "$GPU" "$SHARD/2" -DGPU_TARGETS="$GPUS"
      - uses: actions/upload-artifact@v4
        with:
          name: piece-${{ matrix.gpu }}-${{ matrix.shard }}
          path: pieces
  merge:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          pattern: piece-*
          path: pieces
          merge-multiple: true
      - run: pipx install "$SOURCE"
      - run: farm/merge-pieces "$GPUS" packages --name libsample1
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: packages
