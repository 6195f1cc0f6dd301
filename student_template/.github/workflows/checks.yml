name: checks
on: [push, workflow_dispatch]
permissions:
  contents: read
jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: {{minutes}}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "{{python}}"
          cache: pip
      - run: pip install -r requirements.txt
      - name: Checks and training, at most {{seconds}} nominal seconds a run
        run: pytest --time-limit {{seconds}}
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: report
          path: report.html
