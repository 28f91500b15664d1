# Each target records in a job of its own, and one last job judges them all.
# No job writes a golden. To accept what a run found, download its recordings and run
#   isoarch judge recordings --accept
.isoarch:
  stage: test
  image: debian:12
  variables:
    ISOARCH_CACHE: .isoarch-cache
  before_script:
    - apt-get update && apt-get install -y --no-install-recommends ca-certificates g++ git python3-venv
    # Hidden meanwhile, or setuptools might take the recordings for one of the project's packages.
    - if [ -d recordings ]; then mv recordings .recordings; fi
    - python3 -m venv .venv && .venv/bin/pip install -e .
    - if [ -d .recordings ]; then mv .recordings recordings; fi

isoarch-record:
  extends: .isoarch
  parallel:
    matrix:
      - TARGET: [x86_64, ppc64le]
  cache:
    key: isoarch-$TARGET
    paths: [.isoarch-cache/targets]
  script:
    # Status 1 is a difference, which is for the last job to report.
    - .venv/bin/isoarch run-matrix --arch "$TARGET" --record recordings || [ $? -eq 1 ]
  artifacts:
    when: always
    paths: [recordings]

isoarch-judge:
  # It runs even after a failed job, and fails if a required target left no recording.
  extends: .isoarch
  needs: [isoarch-record]
  when: always
  script:
    - .venv/bin/isoarch judge recordings --junit report/junit.xml --html report/index.html --markdown report/summary.md
  artifacts:
    when: always
    paths: [report, recordings]
    reports:
      junit: report/junit.xml
