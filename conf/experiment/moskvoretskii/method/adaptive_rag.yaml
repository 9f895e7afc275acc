# @package _global_
pipeline:
  fit_on: [nq, squad, triviaqa, 2wiki, hotpotqa, musique]  # one router for all six
  bias_questions: 400
  multi_step:
    passages: 6
    max_passages: 15
    max_sentences: 10
  router:
    name: google-t5/t5-large
    epochs: 25
    learning_rate: 3.0e-5
    batch_size: 32
    max_length: 384
