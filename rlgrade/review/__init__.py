"""`grade review`: a local web page for manual scores and verdicts."""
