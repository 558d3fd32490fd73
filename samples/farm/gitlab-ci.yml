# .gitlab-ci.yml, with this directory's scripts in farm/. The image needs archsplit and the project's compiler.
variables:
  GPUS: gfx900;gfx1030
  # Remove this if a GPU source goes straight into a shared library or a program.
  SKIP_OTHERS: "1"
  # The same on every runner, since a compiler may write it into its output. Runners must allow custom_build_dir.
  GIT_CLONE_PATH: $CI_BUILDS_DIR/project

build:
  parallel:
    matrix:
      - GPU: [gfx900, gfx1030]
        SHARD: ["1", "2"]
  script:
    - farm/build-piece "$GPU" "$SHARD/2" -DGPU_TARGETS="$GPUS"
  artifacts:
    paths: [pieces]

merge:
  needs: [build]
  script:
    - farm/merge-pieces "$GPUS" packages --name libsample1
  artifacts:
    paths: [packages]
