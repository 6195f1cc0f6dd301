"""Learning management systems: splitting a download by student, matching students to a roster, and exporting scores.

`formats` lists the supported systems, each of which has its own module.
"""
