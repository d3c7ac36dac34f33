"""What the trust columns can say. Apart from the models, so that a report need not load them."""

DOUBTED = 0.5  # under this trust, a transcript is probably wrong

OTHER_TEXT = "another utterance's text"
EXTRA_TEXT = "text runs past the audio"
EXTRA_SPEECH = "untranscribed speech"
SHIFTED = "shifted boundaries"
OTHER_LANGUAGE = "another language"
WHOLE_RECORDING = "whole recording out of step"
OVERLAP = "overlapping talk"  # a reason for a poor fit, and no wrong transcript
