# The quick half of `make lint`, with the versions that .venv pins. Enable it with `pre-commit install`.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types_or: [python, jupyter]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, jupyter, markdown]
      - id: layers
        name: imports point down
        entry: .venv/bin/lint-imports
        language: system
        types: [python]
        pass_filenames: false
