# Every key of a corpus. docs/data.md explains them.
path: null  # a file, folder or glob, read in place of the download
sheet: null
skip_bad_rows: false
columns:
  id: null
  title: null
  text: null
