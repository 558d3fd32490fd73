# debian/salsa-ci.yml: Salsa's usual pipeline, and a job that checks what it built.
include:
  - https://salsa.debian.org/salsa-ci-team/pipeline/raw/master/recipes/debian.yml

gpu-coverage:
  stage: test
  image: debian:sid
  needs:
    - job: build
      artifacts: true
  before_script:
    - apt-get update
    - apt-get install -y archsplit
  script:
    # The packages' X-ROCm-GPU-Architecture says which GPUs to expect. Without that field, add --gpu.
    - archsplit check debian/output/*.deb --junit coverage.xml --html coverage.html
  artifacts:
    when: always
    paths: [coverage.html]
    reports:
      junit: coverage.xml
