"""What kinds of error a model makes: in sounds, in affixes and in small words (after arXiv 2610.36538).

rubric = Rubric(train_rows)
errors = rubric.diagnose(evaluation.predictions)  # by language, with every count
short_form(errors)  # the commonest few, as JSON content
"""

from quasr_hf.recognition.rubric.diagnosis import LanguageErrors, Rubric
from quasr_hf.recognition.rubric.summary import short_form

__all__ = ["LanguageErrors", "Rubric", "short_form"]
