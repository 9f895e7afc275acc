# Right if `judges.nli` finds that the answer entails a reference, or a reference the answer.
name: nli
threshold: 0.5
