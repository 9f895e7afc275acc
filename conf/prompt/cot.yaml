# Few-shot chain of thought, as plain completion. Without prompt.demonstrations, the examples come from
# demonstrations/: 2wiki's and musique's for those sets, hotpotqa's for all others, and 4 of 15 unless shots is set.
defaults: [direct, _self_]
name: cot

open:
  instruction: ""
  passages: ""
  passage: "Source: {title}\n{text}"
  untitled_passage: "{text}"
  question: "Q: {question}"
  cue: "A:"
  marker: answer is
  conclusion: "So the answer is: {answer}."
