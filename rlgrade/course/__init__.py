"""Reading courses and assignments from disk, and building the bundle of each assignment."""

from rlgrade.course.assignment import Assignment
from rlgrade.course.courses import BUILT_IN_COURSE, Course, find_course

__all__ = ["BUILT_IN_COURSE", "Assignment", "Course", "find_course"]
