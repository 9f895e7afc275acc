# Right if the answer contains a reference. For references of a few words.
name: in_accuracy
