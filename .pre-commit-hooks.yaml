# These build gate. With `language: system` in your own file, they use the one on PATH.
- id: gate
  name: gate
  description: Runs the quick pipeline on what is staged.
  entry: gate hook run pre-commit
  language: rust
  pass_filenames: false
  always_run: true
  require_serial: true
  stages: [pre-commit]
- id: gate-push
  name: gate
  description: Runs the quick pipeline on the commit that is pushed.
  entry: gate hook run pre-push
  language: rust
  pass_filenames: false
  always_run: true
  require_serial: true
  stages: [pre-push]
