app_name: ragunc
template: |
  Usage: python -m ragunc.COMMAND [-m] [GROUP=OPTION ...] [KEY=VALUE ...]

    run      one run, or with -m a sweep over values separated by commas:
               python -m ragunc.run -m retriever=bm25,minilm top_k=1,3
    index    with the same arguments, downloads and indexes all that those runs need
    preview  with the same arguments, shows what was read and the first prompt
    report   output_dir=DIR: writes DIR/report/index.html
    track    output_dir=DIR: mirrors its run folders into MLflow
    ask      GATE_DIR QUESTION: answers through an exported gate

  Groups and their options:

  ${ragunc_groups:}

  --cfg job prints every key with its value; docs/config.md describes them.
