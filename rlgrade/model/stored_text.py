"""Text inside values that users have stored, or inside their hashes. None of it may ever change.

It resembles messages because early releases stored their messages. The text that users read is defined elsewhere.
"""

# In `Answer.text`, whose hash is the content hash of a manual score.
FULL_NOTEBOOK_MARKER = "*No heading “{}” was found, so this is the whole notebook.*"
OMITTED_FIGURES_MARKER = "*Only the last {} of {:,} figures are shown.*"
OMITTED_TEXT_MARKER = "[{:,} characters left out]"

# In `FailureSignature.symptom`, which mistakes.json holds, and whose hash names the group that advice is for.
NONE_SYMPTOM = "The result is None. Is a `return` missing?"
NOT_NUMBERS_SYMPTOM = "The result is not a number, or a regular list or array of numbers."
NOT_FINITE_SYMPTOM = "The result holds NaN or infinity."
OUTPUT_SYMPTOM = "The output differs."
ASSERTION_SYMPTOM = "This fails: {}"
OMITTED_MESSAGE_MARKER = "…"  # In place of rlgrade's own words in an exception, which formats 1 and 2 stored.
